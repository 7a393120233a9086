apiVersion: 1
providers:
  - name: nightcrew
    type: file
    options:
      path: /etc/grafana/dashboards

# A hub with Prometheus and Grafana. docs/reference/monitoring.md lists the variables, which can go in deploy/.env.
name: nightcrew

services:
  hub:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command:
      - --person=${NIGHTCREW_PERSON:?give your name in teams}
      - --advertise=${NIGHTCREW_ADVERTISE:-127.0.0.1:4747}
    ports: # Metrics have no login, so their port stays on the Compose network.
      - ${NIGHTCREW_BIND:-127.0.0.1}:4747:4747
    volumes:
      - home:/data
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the admin of Grafana}
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/team.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      - prometheus
    restart: unless-stopped

volumes:
  home:
  prometheus:
  grafana:

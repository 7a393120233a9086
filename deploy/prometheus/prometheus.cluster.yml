global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: nightcrew
    static_configs:
      - targets: ["node1:9747", "node2:9747", "node3:9747"]

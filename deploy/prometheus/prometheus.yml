global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: nightcrew
    static_configs:
      - targets: ["hub:9747"] # List each standby here too.

global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Any `serve` process answers for the whole pool. Use one job for each --prefix.
  - job_name: poemflow
    authorization:
      credentials_file: /run/secrets/poemflow_token
    static_configs:
      - targets: ["monitor:8080"]

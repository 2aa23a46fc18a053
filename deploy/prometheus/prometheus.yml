# As compose.yaml uses it. In your own Prometheus, take the scrape job and the rule files.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - daemon.rules.yml
  - findings.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: catmon # CatmonDown looks for this name
    authorization:
      credentials_file: /run/secrets/catmon_token
    static_configs:
      - targets: ["catmon:9877"] # every replica

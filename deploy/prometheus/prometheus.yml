global:
  # Short, as the demo is sped up. Keep it equal to timeInterval in grafana/datasources.yml.
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [/etc/prometheus/rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9095"]}]

scrape_configs:
  - job_name: baserate
    authorization: {credentials_file: /run/secrets/baserate-token}
    static_configs: [{targets: ["worker-1:8001", "worker-2:8002"]}]

global:
  scrape_interval: 30s
  evaluation_interval: 30s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: firstboot
    static_configs:
      - targets: ['worker:9464']

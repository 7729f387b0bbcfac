# For deploy/compose.yaml.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: stream-logreg
    # The service's name resolves to every replica, and each must be scraped on its own.
    dns_sd_configs:
      - {names: [learner], type: A, port: 9464, refresh_interval: 5s}

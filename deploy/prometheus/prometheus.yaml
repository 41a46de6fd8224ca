global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # The alerts and the dashboard look for this job name.
  - job_name: tidegate
    # The name has one address for each worker, in Compose and with the headless Service of Kubernetes.
    dns_sd_configs:
      - {names: [tidegate], type: A, port: 9464}

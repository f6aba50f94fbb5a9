# A starting point: list each member's metrics_address.
global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: edge_perception
    static_configs:
      - targets: ["127.0.0.1:9464", "127.0.0.1:9465"]
    # For members that have a metrics_certificate and a metrics_client_ca:
    # scheme: https
    # tls_config: {ca_file: members.pem, cert_file: scraper.pem, key_file: scraper-key.pem}

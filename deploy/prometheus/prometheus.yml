global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The rules need one job for each cluster, whose name begins with `recipe`, and a target for each seat.
  - job_name: recipe
    static_configs:
      - targets: [a.example:7601, b.example:7602, c.example:7603]

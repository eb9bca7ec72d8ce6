apiVersion: 1
providers:
  - name: poemflow
    type: file
    options:
      path: /var/lib/grafana/dashboards

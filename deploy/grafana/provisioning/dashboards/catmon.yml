apiVersion: 1
providers:
  - name: cat-monitor
    folder: cat-monitor
    type: file
    options:
      path: /etc/grafana/dashboards

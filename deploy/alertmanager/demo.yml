# For compose.yaml: alerts are shown on Alertmanager's own page and sent to nobody.
route:
  receiver: nobody
  group_by: [alertname, bank, incident]
receivers:
  - name: nobody

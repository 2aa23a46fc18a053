# /etc/catmon/config.yaml. Secrets are in files beside it, which `systemctl reload catmon` reads again.
state:
  url: sqlite:////var/lib/catmon/catmon.db # the only folder in which the unit may keep data
banks:
  - name: nursing
    items: items.csv
    source:
      url: ${file:secrets/delivery_url}
      table: responses
notify:
  - type: pagerduty
    routing_key: ${file:secrets/pagerduty_routing_key}

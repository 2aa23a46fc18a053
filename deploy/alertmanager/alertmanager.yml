# Critical alerts page; warnings go to Slack; the rest is seen in Alertmanager and on the dashboards.
route:
  receiver: nobody
  # Without `incident`, a later leak would be folded into a page that is already open.
  group_by: [alertname, bank, incident]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: [severity = critical]
      receiver: pager
    - matchers: [severity = warning]
      receiver: chat

receivers:
  - name: nobody
  - name: pager
    pagerduty_configs:
      - routing_key_file: /run/secrets/pagerduty_routing_key
        send_resolved: true
        description: "{{ .CommonAnnotations.summary }}"
        severity: critical
        links:
          - {href: "{{ .CommonAnnotations.runbook_url }}", text: Runbook}
  - name: chat
    slack_configs:
      - api_url_file: /run/secrets/slack_url
        send_resolved: true
        title: "[{{ .Status }}] {{ .GroupLabels.alertname }}"
        title_link: "{{ .CommonAnnotations.runbook_url }}"
        fallback: "[{{ .Status }}] {{ .GroupLabels.alertname }}"
        # Item ids are other people's text: unescaped, <!channel> would call the whole channel.
        text: >-
          {{ range .Alerts }}{{ printf "%s\n%s\n" .Annotations.summary .Annotations.description
          | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}{{ end }}

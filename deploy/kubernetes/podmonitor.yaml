apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: catmon
spec:
  jobLabel: app.kubernetes.io/name # gives job="catmon", which the rule CatmonDown looks for
  selector:
    matchLabels: {app.kubernetes.io/name: catmon}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: catmon, key: token}

# The whole stack on a simulated exam in which items leak. Every port is published on loopback only.
#
#   export CATMON_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build
#
# Grafana http://localhost:3000 (user admin) and the pages http://localhost:9877 take the token as password.
name: cat-monitor

x-hardened: &hardened
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  catmon:
    <<: *hardened
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [demo, --folder, /tmp/demo, --keep-serving, --listen, "0.0.0.0:9877", --pace, "15"] # a batch a scrape
    environment:
      CATMON_TOKEN: ${CATMON_TOKEN:?set it to a random text of at least 16 characters}
    read_only: true
    tmpfs: [/tmp]
    ports: ["127.0.0.1:9877:9877"]

  prometheus:
    <<: *hardened
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    secrets: [catmon_token]
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    <<: *hardened
    image: prom/alertmanager:v0.28.1
    command: [--config.file=/etc/alertmanager/demo.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    volumes: ["./alertmanager:/etc/alertmanager:ro"]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    <<: *hardened
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${CATMON_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/bank.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

secrets:
  catmon_token:
    environment: CATMON_TOKEN

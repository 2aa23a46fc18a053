# The configuration of `catmon run`. docs/configuration.md lists every key, and
# `catmon check` tries this file against the item files and the databases.
#
# Paths are relative to this file. Any value may take text from elsewhere:
#   ${NAME}  ${NAME:-default}  ${file:/run/secrets/name}
# Values that are commented out are the defaults, unless marked as examples.

state:
  url: sqlite:///catmon.db          # PostgreSQL for replicas: postgresql+psycopg://user:password@host/name
  # history_batches: 500            # how long each item's history is kept

http:
  listen: 127.0.0.1:9877            # the pages, /metrics, /healthz and /readyz
  # token: ${CATMON_TOKEN}          # example; needed on any address but loopback
  # external_url: https://catmon.example.org    # example; notifications link to it

banks:
  - name: example
    items: examples/items.csv       # your item file: item_id and b, and if you have them a, c, se_a, se_b
    scaling: 1.0                    # D of that file: 1.0 or 1.7
    # model: 1pl                    # 1pl, 2pl or 3pl; by default what the file's columns imply
    batch_size: 1000                # attempts in a batch
    max_batch_age: 7d               # a partial batch is due once its oldest attempt is this old

    source:                         # the delivery database, which is only read
      url: ${DELIVERY_URL:-sqlite:///delivery.db}
      table: responses              # attempt_id, item_id, score, finished_at; optional: seconds, item_version
      # query: SELECT ...           # example; in place of table
      # preset: moodle-adaptivequiz # example; in place of table
      # since: 2026-01-01           # example; by default the first attempt
      # timezone: UTC               # of times that carry no zone
      # settle: 1m                  # the wait for all rows of an attempt
      # overlap: 24h                # every poll finds attempts that turn up this late,
      # horizon: 30d                # and the hourly sweep finds those that turn up this late

    # cusum:
    #   baseline: pooled            # `calibration` is the chart as published
    #   false_alarms: 0.01          # per clean item and direction, in 100 batches

    # dif:                          # example
    #   every_batches: 10
    #   groups:
    #     - {column: gender, reference: M}

# notify:                           # examples
#   - type: webhook
#     url: http://127.0.0.1:8080/hook
#   - type: pagerduty
#     routing_key: ${file:/run/secrets/pagerduty}

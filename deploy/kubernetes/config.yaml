# The files under secrets/ are the keys of the Secret `catmon`.
state:
  url: ${file:secrets/state_url} # PostgreSQL, through which the replicas share the banks
http:
  listen: 0.0.0.0:9877
  token: ${file:secrets/token}
  external_url: https://catmon.example.org
banks:
  - name: nursing
    items: secrets/items.csv
    source:
      url: ${file:secrets/delivery_url}
      table: responses

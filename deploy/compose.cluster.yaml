# Three nodes with Prometheus and Grafana, on one machine: a way to try a cluster, and a model for a real one.
# It takes the variables of compose.yaml, except NIGHTCREW_ADVERTISE. Run commands with `exec node1 nightcrew ...`.
name: nightcrew-cluster

x-image: &image
  build:
    context: ..
    dockerfile: deploy/Dockerfile

x-node: &node
  <<: *image
  entrypoint: [tini, --, nightcrew, up, --foreground, --listen=0.0.0.0, --metrics=0.0.0.0:9747]
  healthcheck: # The image asks /readyz, which only the active coordinator answers with 200.
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9747/healthz', timeout=5)"]
    start_period: 60s
  depends_on:
    init:
      condition: service_completed_successfully
  stop_grace_period: 30s
  restart: unless-stopped

services:
  init: # Writes the nodes' files, which hold the hub's keys, at the first start alone.
    <<: *image
    entrypoint: [sh, -c, 'test -e /nodes/node3.json || exec nightcrew cluster init /nodes "$$@"', init]
    command: [node1, node2, node3, "--person=${NIGHTCREW_PERSON:?give your name in teams}"]
    healthcheck:
      disable: true
    volumes:
      - nodes:/nodes

  # The routes between nodes, on 4748, and the metrics stay on the Compose network.
  node1:
    <<: *node
    command: [--node=/nodes/node1.json]
    ports: ["${NIGHTCREW_BIND:-127.0.0.1}:4747:4747"]
    volumes: [node1:/data, nodes:/nodes:ro]

  node2:
    <<: *node
    command: [--node=/nodes/node2.json]
    ports: ["${NIGHTCREW_BIND:-127.0.0.1}:4757:4747"]
    volumes: [node2:/data, nodes:/nodes:ro]

  node3:
    <<: *node
    command: [--node=/nodes/node3.json]
    ports: ["${NIGHTCREW_BIND:-127.0.0.1}:4767:4747"]
    volumes: [node3:/data, nodes:/nodes:ro]

  prometheus:
    extends: {file: compose.yaml, service: prometheus}
    command: [--config.file=/etc/prometheus/prometheus.cluster.yml, --storage.tsdb.path=/prometheus]

  grafana:
    extends: {file: compose.yaml, service: grafana}

volumes:
  nodes:
  node1:
  node2:
  node3:
  prometheus:
  grafana:

# The whole stack, with simulated traffic. docs/deploy.md says how to start it.
name: baserate

x-baserate: &baserate
  build: {context: ., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]

x-worker: &worker
  <<: *baserate
  environment:
    BASERATE_TOKEN: ${BASERATE_TOKEN:?set it in .env, as docs/deploy.md shows}
    BASERATE_READ_TOKEN: ${BASERATE_READ_TOKEN:?set it in .env, as docs/deploy.md shows}
  depends_on:
    kafka: {condition: service_healthy}
  stop_grace_period: 60s

x-often: &often
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    # Setting any of these discards the image's own configuration, so all are here.
    environment:
      CLUSTER_ID: YmFzZXJhdGUtY29tcG9zZQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093,HOST://:9094
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "true"
      KAFKA_NUM_PARTITIONS: "2"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports: ["127.0.0.1:9094:9094"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *often
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]

  # Under these names and ports, one address works for the other worker and for a browser, which
  # takes *.localhost as loopback.
  worker-1:
    <<: *worker
    command:
      - worker
      - --config=/etc/baserate/baserate.yaml
      - --data=/data/worker
      - --host=0.0.0.0
      - --port=8001
      - --advertise=http://worker-1.localhost:8001
    networks: {default: {aliases: [worker-1.localhost]}}
    ports: ["127.0.0.1:8001:8001"]
    volumes:
      - ./deploy/compose/baserate.yaml:/etc/baserate/baserate.yaml:ro
      - worker-1:/data
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/readyz')"]

  worker-2:
    <<: *worker
    command:
      - worker
      - --config=/etc/baserate/baserate.yaml
      - --data=/data/worker
      - --host=0.0.0.0
      - --port=8002
      - --advertise=http://worker-2.localhost:8002
    networks: {default: {aliases: [worker-2.localhost]}}
    ports: ["127.0.0.1:8002:8002"]
    volumes:
      - ./deploy/compose/baserate.yaml:/etc/baserate/baserate.yaml:ro
      - worker-2:/data
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8002/readyz')"]

  traffic:
    <<: *baserate
    # Started again on another day, it would tell its story over the first one.
    restart: "no"
    command: [demo, --live, --config=/etc/baserate/baserate.yaml, "--speed=${DEMO_SPEED:-3}"]
    volumes: ["./deploy/compose/baserate.yaml:/etc/baserate/baserate.yaml:ro"]
    depends_on:
      kafka: {condition: service_healthy}

  receiver:
    <<: *baserate
    entrypoint: [python, /receiver.py]
    command: ["0.0.0.0:8080"]
    init: true
    volumes: ["./deploy/compose/receiver.py:/receiver.py:ro"]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/')"]

  prometheus:
    image: prom/prometheus:v3.13.2
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    secrets: [{source: baserate-token, target: /run/secrets/baserate-token}]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.34.0
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=0.0.0.0:9095
      - --cluster.listen-address=
    ports: ["127.0.0.1:9095:9095"]
    volumes:
      - ./deploy/prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9095/-/ready"]

  grafana:
    image: grafana/grafana:13.2.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env, as docs/deploy.md shows}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/baserate/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/baserate.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/baserate.yml:ro
      - ./dashboards/grafana:/etc/baserate/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

secrets:
  baserate-token: {environment: BASERATE_READ_TOKEN}

volumes:
  kafka:
  worker-1:
  worker-2:
  prometheus:
  alertmanager:
  grafana:

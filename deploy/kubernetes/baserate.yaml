# Replace the model with yours (`baserate init` writes one), and name your brokers.
models:
  fraud:
    segments: [region, product]
    labels: {horizon: 14d, missing: negative}

kafka:
  bootstrap_servers: kafka.kafka.svc:9092
  decisions: decisions
  labels: labels
  # tls: {}
  # sasl: {mechanism: SCRAM-SHA-512, username: baserate, password: {env: KAFKA_PASSWORD}}

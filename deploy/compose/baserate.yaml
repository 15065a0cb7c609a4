# The demo's fraud model. Replace it with yours, and remove the `traffic` service.
models:
  fraud:
    segments: [region, product]
    features:
      amount: numeric
      velocity: numeric
      account_age_days: numeric
      distance_km: numeric
      device: categorical
    alert_actions: [review]
    reference: {first: 21d}
    labels: {horizon: 7d, missing: negative}
    costs: {false_positive: 1, false_negative: 9}
    review_capacity: 800

kafka: {bootstrap_servers: "kafka:9092", decisions: decisions, labels: labels}

http: {public_url: "http://worker-1.localhost:8001"}

webhooks:
  # The demo's story is sped-up history, which a live monitor would keep quiet about.
  receiver: {url: "http://receiver:8080/baserate", history: true}

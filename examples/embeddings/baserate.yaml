models:
  anatomy:
    features: {text: embedding}
    threshold: 0.3
    reference: {first: 14d}
    labels: {horizon: 1d, missing: unknown}

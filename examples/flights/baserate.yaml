models:
  flights:
    segments: [origin, carrier]
    features:
      hour: numeric
      distance: numeric
      waiting_flights: numeric
      temp: numeric
      humid: numeric
      wind_speed: numeric
      precip: numeric
      visib: numeric
    alert_actions: [review]
    reference: {from: 2013-03-10, to: 2013-05-05}
    labels: {horizon: 2d, missing: unknown}
    costs: {false_positive: 1, false_negative: 5}

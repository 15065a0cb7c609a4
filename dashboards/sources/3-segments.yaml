name: segments
title: 3 Segments
about: Every exported segment, the worst first.
rows:
  - title: Worst first
    shows: now
    panels:
      - title: Segments
        about: One with insufficient data is counted, but gets no verdict of its own.
        type: stat
        width: 16
        queries:
          judged: max(baserate_segments{@model, state="judged"})
          insufficient data: max(baserate_segments{@model, state="insufficient_data"})
      - title: Series capped
        about: At 1, only the worst and the largest segments are here. The status page has them all.
        type: stat
        colours: {orange: 1}
        queries: {capped: "max(baserate_series_capped{@model})"}
      - title: By cost
        about: >
          Estimates for the window once its labels are in. The order is by the low end of the
          95% interval for the cost's final count.
        type: table
        width: 24
        height: 14
        labels: [segment]
        sort: cost at least
        unit: percentunit
        units: {cost at least: short, "cost per 1,000": short, incidents: short, decisions: short}
        queries:
          decisions: max by (segment) (baserate_window_decisions{@segments})
          incidents: count by (segment) (max by (segment, incident) (baserate_incident_info{@model}))
          cost at least: max by (segment) (baserate_cost_per_thousand_estimate{@segments, bound="low"})
          cost per 1,000: max by (segment) (baserate_cost_per_thousand_estimate{@segments, bound="point"})
          recall: max by (segment) (baserate_recall_estimate_ratio{@segments, bound="point"})
          precision: max by (segment) (baserate_precision_estimate_ratio{@segments, bound="point"})
          positive rate: max by (segment) (baserate_positive_rate_estimate_ratio{@segments, bound="point"})
          alert rate: max by (segment) (baserate_alert_rate_ratio{@segments})
          labelled: max by (segment) (baserate_label_coverage_ratio{@segments})
        empty: "-"
  - title: The five worst at each time
    panels:
      - title: Lowest recall
        about: Estimated, once the window's labels are in.
        unit: percentunit
        queries:
          "{{segment}}": bottomk(5, max by (segment) (baserate_recall_estimate_ratio{@segments, bound="point"}))
      - title: Lowest precision
        about: Estimated, once the window's labels are in.
        unit: percentunit
        queries:
          "{{segment}}": bottomk(5, max by (segment) (baserate_precision_estimate_ratio{@segments, bound="point"}))
      - title: Highest cost per 1,000
        about: Estimated, once the window's labels are in.
        queries:
          "{{segment}}": topk(5, max by (segment) (baserate_cost_per_thousand_estimate{@segments, bound="point"}))

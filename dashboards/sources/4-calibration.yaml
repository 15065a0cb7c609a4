name: calibration
title: 4 Calibration
about: Whether scores can be read as probabilities. Empty for scores that are not.
rows:
  - title: Reliability of the latest week with all labels due, over all segments
    shows: now
    panels:
      - title: Reliability diagram
        about: The positive rate of each score bin, with the model's 95% interval, against its mean score.
        type: trend
        width: 12
        height: 11
        x: mean score
        log: true
        unit: percentunit
        queries:
          mean score: &score max by (bin) (baserate_reliability_mean_score{@model, window="matured"})
          calibrated: *score
          positive rate: max by (bin) (baserate_reliability_positive_rate_ratio{@model, window="matured", bound="point"}) > 0
          low: max by (bin) (baserate_reliability_positive_rate_ratio{@model, window="matured", bound="low"}) > 0
          high: max by (bin) (baserate_reliability_positive_rate_ratio{@model, window="matured", bound="high"})
      - title: Its counts
        about: >
          Bins are one unit of log odds wide. The last column is the estimate for the longest
          sliding window, once its labels are in.
        type: table
        width: 12
        height: 11
        labels: [bin]
        sort: bin
        unit: percentunit
        units: {bin: percentunit, decisions: short}
        empty: "-"
        queries:
          decisions: max by (bin) (baserate_reliability_decisions{@model, window="matured"})
          mean score: *score
          positive rate: max by (bin) (baserate_reliability_positive_rate_ratio{@model, window="matured", bound="point"})
          recent estimate: max by (bin) (baserate_reliability_positive_rate_ratio{@model, window!="matured", bound="estimate"})
  - title: The window once its labels are in
    panels:
      - title: Calibration error
        about: The estimate over ten equal-width bins, with a 95% interval for the final count.
        width: 12
        unit: percentunit
        estimate: baserate_calibration_error_estimate
      - title: Positive rate against mean score
        about: For a calibrated model, the mean score stays in the band.
        width: 12
        unit: percentunit
        estimate: baserate_positive_rate_estimate_ratio
        queries: {mean score: baserate_mean_score}
  - title: The latest week with all labels due
    shows: matured
    panels:
      - title: Calibration error
        about: Log-odds bins resolve rare events, which equal-width bins put in their first.
        unit: percentunit
        queries: {"{{binning}}": "max by (binning) (baserate_calibration_error{@matured})"}
      - title: Log loss
        about: Lower is better. It also rises with the positive rate.
        queries: {log loss: "max(baserate_log_loss{@matured})"}
      - title: Brier score
        about: Lower is better. It also rises with the positive rate.
        queries: {Brier score: "max(baserate_brier_score{@matured})"}

name: business
title: 7 Money, approvals and gaps
about: What owners ask every week.
rows:
  - title: Money, for decisions with an amount
    panels:
      - title: Amount caught
        about: Of the positives that alerted. The band is for the window's final count.
        width: 6
        estimate: baserate_amount_caught_estimate
        queries: {on labels so far: baserate_amount_caught}
      - title: Amount missed
        about: Of the positives that did not alert. The band is for the window's final count.
        width: 6
        estimate: baserate_amount_missed_estimate
        queries: {on labels so far: baserate_amount_missed}
      - title: Recall by amount
        about: Caught, over caught and missed. The band is for the window's final count.
        width: 6
        unit: percentunit
        estimate: baserate_recall_by_amount_estimate_ratio
        queries: {matured week: "max(baserate_recall_by_amount_ratio{@matured})"}
      - title: Precision by amount
        about: Caught, over all that alerted. The band is for the window's final count.
        width: 6
        unit: percentunit
        estimate: baserate_precision_by_amount_estimate_ratio
        queries: {matured week: "max(baserate_precision_by_amount_ratio{@matured})"}
  - title: Among the approved, which are the decisions that did not alert
    panels:
      - title: Bad rate against the scores' promise
        about: The band is for the window's final count.
        width: 12
        unit: percentunit
        estimate: baserate_approved_bad_rate_estimate_ratio
        queries:
          promised: baserate_approved_mean_score
          matured week: max(baserate_approved_bad_rate_model_ratio{@matured, bound="point"})
      - title: Actual to expected
        about: At 1, as many go bad as the scores said. The band is for the window's final count.
        width: 12
        estimate: baserate_actual_to_expected_estimate
        queries: {matured week: 'max(baserate_actual_to_expected_model{@matured, bound="point"})'}
  - title: Vintages, over all segments and versions
    shows: by age
    panels:
      - title: Bad rate by age, so far
        about: Each month's approvals, up to the age that all of them have reached.
        type: trend
        width: 12
        x: age_days
        lines: vintage
        unit: percentunit
        queries:
          bad rate: max by (vintage, age_days) (baserate_vintage_bad_rate_ratio{@model, bound="observed"})
      - title: Bad rate by age, with the rest forecast
        about: The same curves, carried on by the learned label delay.
        type: trend
        width: 12
        x: age_days
        lines: vintage
        unit: percentunit
        queries:
          bad rate: max by (vintage, age_days) (baserate_vintage_bad_rate_ratio{@model, bound="point"})
  - title: Each group against everyone else
    shows: now
    panels:
      - title: Gaps
        about: >
          A group's rate over that of the rest, between the ends of a 95% interval for the model.
          Alert rates are of the chosen window, and the others of the matured week.
        type: table
        width: 24
        height: 10
        labels: [segment]
        sort: alert rate
        empty: "-"
        queries:
          alert rate: max by (segment) (baserate_alert_rate_vs_rest{@segments, bound="point"})
          alert rate from: max by (segment) (baserate_alert_rate_vs_rest{@segments, bound="low"})
          alert rate to: max by (segment) (baserate_alert_rate_vs_rest{@segments, bound="high"})
          recall: max by (segment) (baserate_recall_vs_rest{@version, window="matured", bound="point"})
          recall from: max by (segment) (baserate_recall_vs_rest{@version, window="matured", bound="low"})
          recall to: max by (segment) (baserate_recall_vs_rest{@version, window="matured", bound="high"})
          FPR: max by (segment) (baserate_false_positive_rate_vs_rest{@version, window="matured", bound="point"})
          FPR from: max by (segment) (baserate_false_positive_rate_vs_rest{@version, window="matured", bound="low"})
          FPR to: max by (segment) (baserate_false_positive_rate_vs_rest{@version, window="matured", bound="high"})
  - title: The review queue, over all versions
    panels:
      - title: Cases that await review
        about: Every alert within the horizon that has no label yet, whatever the window.
        width: 12
        queries:
          cases: max(baserate_review_queue_decisions{@model, segment=`${segment:raw}`})
      - title: Their age
        about: To the middle of each case's bucket.
        width: 12
        unit: s
        queries:
          "percentile {{percentile}}": max by (percentile) (baserate_review_age_seconds{@model, segment=`${segment:raw}`})

name: performance
title: 2 Performance
about: Observed beside estimated, cost, and review capacity.
rows:
  - title: Estimated beside observed
    panels:
      - title: Recall
        about: Misses show last, so recall on the labels so far runs high. The band is for the final count.
        unit: percentunit
        estimate: baserate_recall_estimate_ratio
        queries: {on labels so far: baserate_recall_ratio}
      - title: Precision
        about: The band is a 95% interval for the final count, which is what the window will show with all its labels.
        unit: percentunit
        estimate: baserate_precision_estimate_ratio
        queries: {on labels so far: baserate_precision_ratio}
      - title: Positive rate
        about: The axis is logarithmic, as early labels are mostly positives. The band is for the final count.
        unit: percentunit
        log: true
        estimate: baserate_positive_rate_estimate_ratio
        queries: {on labels so far: baserate_positive_rate_ratio}
  - title: Cost and review capacity
    panels:
      - title: Cost per 1,000 decisions
        about: In the units of the model's costs. The band is for the final count.
        estimate: baserate_cost_per_thousand_estimate
        queries: {matured week: "max(baserate_cost_per_thousand{@matured})"}
      - title: Cost by action
        about: Over all segments and versions, once the window's labels are in.
        queries: {"{{action}}": "max by (action) (baserate_action_cost_estimate{@model_window})"}
      - title: Alerts against review capacity
        about: Over all segments and versions. It needs the 24h window, and review_capacity.
        queries:
          alerts in 24h: max(baserate_window_alerts{@model, model_version="all", segment="all", window="24h"})
          capacity: max(baserate_review_capacity_decisions{@model})
      - title: Alert rate
        about: The share of decisions that alerted.
        unit: percentunit
        queries: {alert rate: baserate_alert_rate_ratio}
      - title: Review backlog
        about: Alerts in the window that still await a label.
        queries: {backlog: baserate_review_backlog_decisions}
      - title: Who decided, and how well
        about: Alerts that review overturned, decisions made by rules, and degraded decisions.
        unit: percentunit
        queries:
          overturned: baserate_overturned_ratio
          by a rule: baserate_decided_by_rule_ratio
          degraded: baserate_degraded_ratio
  - title: The latest week with all labels due
    shows: matured
    panels:
      - title: The model's recall
        about: The band is a 95% interval for the model, so a move within it may be chance.
        unit: percentunit
        estimate: baserate_recall_model_ratio
      - title: The model's precision
        about: The band is a 95% interval for the model, so a move within it may be chance.
        unit: percentunit
        estimate: baserate_precision_model_ratio
      - title: The model's positive rate
        about: The band is a 95% interval for the model, so a move within it may be chance.
        unit: percentunit
        estimate: baserate_positive_rate_model_ratio
      - title: At the threshold
        about: These need no estimate.
        unit: percentunit
        queries:
          recall: max(baserate_recall_ratio{@matured})
          precision: max(baserate_precision_ratio{@matured})
          F-beta: max(baserate_f_beta{@matured})
          false positive rate: max(baserate_false_positive_rate_ratio{@matured})
      - title: Ranking
        about: By chance alone, average precision equals the positive rate.
        unit: percentunit
        queries:
          ROC-AUC: max(baserate_roc_auc{@matured})
          average precision: max(baserate_average_precision{@matured})
          positive rate: max(baserate_positive_rate_ratio{@matured})
      - title: At fixed operating points
        about: If the highest scores were reviewed, up to review_capacity or to fixed_fpr.
        unit: percentunit
        queries:
          recall at capacity: max(baserate_recall_at_capacity_ratio{@matured})
          precision at capacity: max(baserate_precision_at_capacity_ratio{@matured})
          recall at fixed FPR: max(baserate_recall_at_fixed_fpr_ratio{@matured})

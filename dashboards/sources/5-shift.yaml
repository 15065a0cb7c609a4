name: shift
title: 5 Shift
about: Prior, covariate and concept shift, and what to do about them.
rows:
  - title: Recommendations
    shows: now
    panels:
      - title: Latest trigger of each remedy
        about: The calibrator or threshold itself is in the trigger, at /v1/triggers.
        type: table
        width: 24
        height: 5
        labels: [remedy, segment, summary]
        unit: dateTimeAsIso
        sort: at
        empty: No triggers
        queries:
          at: 1000 * max by (remedy, segment, summary) (baserate_last_trigger_timestamp_seconds{@model})
  - title: Prior and concept
    panels:
      - title: Open incidents by kind
        about: Verdicts allow for the false-alarm budget; the other panels are only evidence.
        empty: No incidents
        queries:
          "{{kind}}": count by (kind) (max by (kind, incident) (baserate_incident_info{@model}))
      - title: "Prior: positive rate"
        about: Under prior shift the rate leaves the mean score, and ranking holds.
        unit: percentunit
        estimate: baserate_positive_rate_estimate_ratio
        queries: {mean score: baserate_mean_score}
      - title: "Concept: recall and ranking"
        about: Under concept shift recall falls first; ROC-AUC confirms it once labels mature.
        unit: percentunit
        estimate: baserate_recall_estimate_ratio
        queries: {matured ROC-AUC: "max(baserate_roc_auc{@matured})"}
  - title: Features against the reference, over all segments
    panels:
      - title: Population stability index
        about: The eight features furthest from the reference. A short window reads high by chance.
        queries: {"{{feature}}": "topk(8, max by (feature) (baserate_feature_psi{@model_window}))"}
      - title: Jensen-Shannon distance
        about: From 0 to 1.
        queries:
          "{{feature}}": topk(8, max by (feature) (baserate_feature_jensen_shannon{@model_window}))
      - title: Missing values
        about: The eight features that are most often missing.
        unit: percentunit
        queries:
          "{{feature}}": topk(8, max by (feature) (baserate_feature_missing_ratio{@model_window}))
      - title: Feature age
        about: From feature_ts to the decision.
        width: 12
        unit: s
        queries: {"p{{percentile}}": "max by (percentile) (baserate_feature_age_seconds{@window})"}
      - title: Degraded decisions
        about: By the reason that they give.
        width: 12
        empty: None
        queries: {"{{reason}}": "max by (reason) (baserate_degraded_decisions{@model_window})"}

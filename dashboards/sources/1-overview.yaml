name: overview
title: 1 Overview
about: Is the model all right, and what is open.
rows:
  - title: Verdict
    shows: now
    panels:
      - title: Pages
        about: Open incidents whose effect is material.
        type: stat
        width: 4
        colours: {red: 1}
        queries: {pages: 'max(baserate_open_incidents{@model, severity="page"})'}
      - title: Notices
        about: Open incidents with no material effect so far.
        type: stat
        width: 4
        colours: {orange: 1}
        queries: {notices: 'max(baserate_open_incidents{@model, severity="notice"})'}
      - title: Reference
        about: While it is waiting, there is insufficient data and no shift is looked for.
        type: label
        width: 4
        queries: {"{{stage}}": "max by (stage) (baserate_reference_progress_ratio{@model})"}
      - title: Serving
        about: The model version that makes most decisions.
        type: label
        width: 4
        queries: {"{{model_version}}": "max by (model_version) (baserate_serving_info{@model})"}
      - title: Estimates are
        about: >
          What the estimates rest on. label_free cannot see concept shift; unidentified gives
          bounds only; positives_only gives no rates.
        type: label
        width: 4
        queries: {"{{basis}}": "max by (basis) (baserate_estimate_basis_info{@window})"}
      - title: Judged until
        about: Hours are judged once both inputs have passed them.
        type: stat
        width: 4
        unit: dateTimeFromNow
        queries: {judged: "1000 * max(baserate_judged_until_timestamp_seconds{@model})"}
      - title: Open incidents
        about: What changed, where, and what to do.
        type: table
        width: 24
        labels: [severity, kind, segment, summary, advice]
        unit: dateTimeAsIso
        sort: since
        empty: No open incidents
        queries:
          since: >
            1000 * max by (severity, kind, segment, summary, advice) (baserate_incident_info{@model}
            * on (job, instance, incident) group_left () baserate_incident_onset_timestamp_seconds{@model})
  - title: The window once its labels are in
    panels:
      - title: Recall
        about: The estimate with a 95% interval for the window's final count, and the latest matured week.
        unit: percentunit
        estimate: baserate_recall_estimate_ratio
        queries: {matured week: "max(baserate_recall_ratio{@matured})"}
      - title: Precision
        about: The estimate with a 95% interval for the window's final count, and the latest matured week.
        unit: percentunit
        estimate: baserate_precision_estimate_ratio
        queries: {matured week: "max(baserate_precision_ratio{@matured})"}
      - title: Positive rate
        about: The estimate with a 95% interval for the window's final count, and the latest matured week.
        unit: percentunit
        estimate: baserate_positive_rate_estimate_ratio
        queries: {matured week: "max(baserate_positive_rate_ratio{@matured})"}
      - title: Decisions in the window
        about: These need no labels.
        width: 12
        queries: {decisions: baserate_window_decisions, alerts: baserate_window_alerts}
      - title: Open incidents of every model
        about: Any model with an incident, whichever is chosen above.
        width: 12
        queries:
          "{{model}} {{severity}}": max by (model, severity) (baserate_open_incidents{@process}) > 0
        empty: No incidents
  - title: The monitor's own record
    shows: now
    panels:
      - title: Intervals against the final labels
        about: The 95% intervals that were given at the end of each of the last 26 matured weeks.
        type: stat
        width: 12
        queries:
          held: max(baserate_record_intervals{@model, outcome="held"})
          missed: max(baserate_record_intervals{@model, outcome="missed"})
      - title: Pages against the final labels
        about: Pages about a prior or concept shift, among the last 100 such incidents.
        type: stat
        width: 12
        queries:
          borne out: max(baserate_record_incidents{@model, severity="page", outcome="borne_out"})
          not borne out: max(baserate_record_incidents{@model, severity="page", outcome="not_borne_out"})
          awaiting labels: max(baserate_record_incidents{@model, severity="page", outcome="awaiting_labels"})

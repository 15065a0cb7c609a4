name: operations
title: 6 Labels and workers
about: Label coverage and delay, and the monitor's own health.
rows:
  - title: Label delay
    shows: by age
    panels:
      - title: Share labelled by age
        about: The learned delay curve, which the estimates rest on, across the model's actions.
        type: trend
        width: 12
        x: age_seconds
        unit: percentunit
        units: {age_seconds: s}
        queries:
          positives, slowest action: min by (age_seconds) (baserate_labelled_by_age_ratio{@model, class="positive"})
          positives, fastest action: max by (age_seconds) (baserate_labelled_by_age_ratio{@model, class="positive"})
          negatives, slowest action: min by (age_seconds) (baserate_labelled_by_age_ratio{@model, class="negative"})
      - title: Coverage by window
        about: Younger windows have had less time for their labels.
        type: bargauge
        width: 12
        unit: percentunit
        queries: {"{{window}}": "max by (window) (baserate_label_coverage_ratio{@segment})"}
  - title: Labels
    panels:
      - title: Coverage
        about: The share of decisions that have a label.
        unit: percentunit
        queries:
          window: baserate_label_coverage_ratio
          matured week: max(baserate_label_coverage_ratio{@matured})
      - title: Delay in the matured week
        about: A younger window would hide the slow labels.
        unit: s
        queries:
          "positives p{{percentile}}": max by (percentile) (baserate_positive_label_delay_seconds{@matured})
          "negatives p{{percentile}}": max by (percentile) (baserate_negative_label_delay_seconds{@matured})
      - title: Labels without a decision
        about: A label waits for labels.keep, and is an orphan after that.
        queries:
          waiting: max(baserate_waiting_labels{@model})
          orphans: max(baserate_orphan_labels{@model})
  - title: The monitor
    shows: wall time
    panels:
      - title: Records read
        about: Accepted or not, over all processes.
        unit: cps
        queries:
          "{{input}}": sum by (input) (rate(baserate_input_records_total{@process}[$__rate_interval]))
      - title: Records refused
        about: Each is kept with its reason among the rejects.
        unit: cps
        empty: None
        queries:
          "{{input}}: {{reason}}": sum by (input, reason) (rate(baserate_rejected_records_total{@process}[$__rate_interval]))
      - title: Watermark behind the wall clock
        about: It is far behind during a backfill, and about a minute behind when live.
        unit: s
        queries: {"{{instance}}": "time() - baserate_watermark_timestamp_seconds{@process}"}
      - title: Lag
        about: Offsets yet to be read, in the input topics and the internal ones.
        workers_only: true
        queries: {"{{topic}}": "sum by (topic) (baserate_lag_records{@process})"}
      - title: Partitions held
        about: They should spread over the workers.
        workers_only: true
        queries: {"{{instance}}": "sum by (instance) (baserate_assigned_partitions{@process})"}
      - title: Restore progress
        about: A process is ready once it has restored all of its state.
        unit: percentunit
        queries: {"{{instance}}": "baserate_restore_progress_ratio{@process}"}
      - title: Time to commit
        about: The mean time to make a step durable.
        unit: s
        queries:
          "{{instance}}": >
            rate(baserate_commit_seconds_total{@process}[$__rate_interval])
            / (rate(baserate_commits_total{@process}[$__rate_interval]) > 0)
      - title: Disk and memory
        about: Both should level off under a steady stream.
        unit: bytes
        queries:
          "{{instance}} disk": baserate_state_bytes{@process}
          "{{instance}} memory": process_resident_memory_bytes{@process} and on (job, instance) baserate_ready{@process}
      - title: CPU
        about: In cores.
        queries:
          "{{instance}}": rate(process_cpu_seconds_total{@process}[$__rate_interval]) and on (job, instance) baserate_ready{@process}
      - title: Webhook deliveries
        about: A retried message stays in the outbox; a dropped one was given up.
        width: 12
        unit: cps
        empty: None
        queries:
          "{{webhook}} {{outcome}}": sum by (webhook, outcome) (rate(baserate_webhook_deliveries_total{@process}[$__rate_interval]))
      - title: Outbox
        about: Messages waiting for each webhook.
        width: 12
        empty: No webhooks
        queries: {"{{webhook}}": "sum by (webhook) (baserate_outbox_messages{@process})"}

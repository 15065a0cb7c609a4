# promtool test rules rules.test.yml. Each case has a healthy twin, which must stay quiet.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: an incident fires at once, outlasts a failover, and ends at once
    interval: 1m
    input_series:
      - series: 'baserate_incident_info{instance="a", incident="7f", model="fraud", segment="region=eu", kind="prior_shift", severity="page", summary="The rate is up.", advice="Recalibrate."}'
        values: 1x4 stale
      - series: 'baserate_incident_info{instance="b", incident="7f", model="fraud", segment="region=eu", kind="prior_shift", severity="page", summary="The rate is up.", advice="Recalibrate."}'
        values: _x8 1x2 stale
      - {series: 'baserate_open_incidents{instance="a", model="fraud"}', values: 1x4 stale}
      # It resolves at 11m, and the process restarts at 12m.
      - {series: 'baserate_open_incidents{instance="b", model="fraud"}', values: _x8 1x2 0 stale}
      - series: 'baserate_incident_info{instance="a", incident="8e", model="spam", segment="all", kind="rule", severity="page"}'
        values: _x20 1 stale
      - {series: 'baserate_open_incidents{instance="a", model="spam"}', values: _x20 1 stale}
    alert_rule_test:
      - &incident
        eval_time: 0m
        alertname: BaserateIncident
        exp_alerts:
          - exp_labels: {id: 7f, model: fraud, segment: region=eu, kind: prior_shift, severity: page}
            exp_annotations:
              summary: prior_shift in fraud, region=eu
              description: The rate is up. Recalibrate.
      - eval_time: 7m
        alertname: BaserateIncident
        exp_alerts:
          - exp_labels: {id: 7f, model: fraud, segment: region=eu, kind: prior_shift, severity: page}
            exp_annotations: {summary: "prior_shift in fraud, region=eu", description: ""}
      - {<<: *incident, eval_time: 10m}
      - {eval_time: 11m, alertname: BaserateIncident}
      - {eval_time: 13m, alertname: BaserateIncident}
      # The other model never comes back.
      - {eval_time: 27m, alertname: BaserateIncident}

  - name: an incident is quiet only while its silence lasts
    interval: 1m
    input_series:
      - series: 'baserate_incident_info{incident="7f", model="fraud", segment="region=eu", kind="prior_shift", severity="page", summary="The rate is up.", advice="Recalibrate."}'
        values: 1x10
      - {series: 'baserate_open_incidents{model="fraud"}', values: 1x10}
      - {series: 'baserate_incident_silence_start_timestamp_seconds{model="fraud", incident="7f", silence="s"}', values: 120x10}
      - {series: 'baserate_incident_silence_end_timestamp_seconds{model="fraud", incident="7f", silence="s"}', values: 360x10}
    alert_rule_test:
      - *incident
      - {eval_time: 3m, alertname: BaserateIncident}
      - {<<: *incident, eval_time: 7m}

  - name: an incident that gets much worse is a new alert, and the old one ends
    interval: 1m
    input_series:
      - series: 'baserate_incident_info{incident="7f", model="fraud", segment="all", kind="prior_shift", severity="page", summary="Up.", advice="Act."}'
        values: 1x4 stale
      - series: 'baserate_incident_info{incident="7f", model="fraud", segment="all", kind="prior_shift", severity="page", escalation="1", summary="Far up.", advice="Act."}'
        values: _x5 1x3
      - {series: 'baserate_open_incidents{model="fraud"}', values: 1x8}
    alert_rule_test:
      - eval_time: 5m
        alertname: BaserateIncident
        exp_alerts:
          - exp_labels: {id: 7f, model: fraud, segment: all, kind: prior_shift, severity: page, escalation: "1"}
            exp_annotations: {summary: "prior_shift in fraud, all", description: Far up. Act.}

  - name: one process goes, and then the last
    interval: 1m
    input_series:
      - {series: 'up{job="baserate", instance="a"}', values: 1x9 0x30}
      - {series: 'up{job="baserate", instance="b"}', values: 1x19 0x20}
      - {series: 'up{job="node", instance="c"}', values: 0x40}
      - {series: 'baserate_ready{instance="b"}', values: 1x19 stale}
    alert_rule_test:
      - eval_time: 16m
        alertname: BaserateDown
        exp_alerts:
          - exp_labels: {job: baserate, instance: a, severity: notice}
            exp_annotations: {summary: "a cannot be scraped. Check that it runs, and the token."}
      - {eval_time: 22m, alertname: BaserateAbsent}
      - eval_time: 26m
        alertname: BaserateAbsent
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No baserate process can be scraped, so no model is being watched."}

  - name: a restore that ends, and one that does not
    interval: 1m
    input_series:
      - {series: 'baserate_ready{instance="a"}', values: 0x40}
      - {series: 'baserate_ready{instance="b"}', values: 0x10 1x30}
    alert_rule_test:
      - eval_time: 35m
        alertname: BaserateNotReady
        exp_alerts:
          - exp_labels: {instance: a, severity: notice}
            exp_annotations: {summary: "a is still restoring, or cannot reach Kafka."}

  - name: one model moves to another worker, and one to none
    interval: 1m
    input_series:
      - {series: 'baserate_open_incidents{instance="a", model="fraud"}', values: 0x5 stale}
      - {series: 'baserate_open_incidents{instance="a", model="spam"}', values: 0x5 stale}
      - {series: 'baserate_open_incidents{instance="b", model="spam"}', values: _x8 0x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: BaserateModelUnwatched
        exp_alerts:
          - exp_labels: {model: fraud, severity: page}
            exp_annotations: {summary: No process evaluates fraud any more. Silence this if it was removed.}

  - name: event time stands still, unlike a backfill's or a live stream's
    interval: 1m
    input_series:
      - {series: 'baserate_watermark_timestamp_seconds{instance="stalled"}', values: 60x180}
      - {series: 'baserate_watermark_timestamp_seconds{instance="backfill"}', values: 1+1x180}
      - {series: 'baserate_watermark_timestamp_seconds{instance="live"}', values: 0+60x180}
    alert_rule_test:
      - {eval_time: 50m, alertname: BaserateWatermarkStalled}
      - eval_time: 2h
        alertname: BaserateWatermarkStalled
        exp_alerts:
          - exp_labels: {instance: stalled, severity: page}
            exp_annotations: {summary: "Event time has stopped on stalled, so nothing is being judged."}

  - name: lag that grows, lag that shrinks, and lag that is small
    interval: 1m
    input_series:
      - {series: 'baserate_lag_records{job="baserate", topic="decisions"}', values: 20000+1000x30}
      - {series: 'baserate_lag_records{job="baserate", topic="labels"}', values: 900000-1000x30}
      - {series: 'baserate_lag_records{job="baserate", topic="rows"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: BaserateLagGrowing
        exp_alerts:
          - exp_labels: {job: baserate, topic: decisions, severity: notice}
            exp_annotations: {summary: The workers are falling behind on decisions. Add a worker.}

  - name: many refusals, and a few
    interval: 1m
    input_series:
      - {series: 'baserate_input_records_total{job="baserate", input="labels"}', values: 0+1000x40}
      - {series: 'baserate_rejected_records_total{job="baserate", input="labels", reason="bad_label"}', values: 0+250x40}
      - {series: 'baserate_input_records_total{job="baserate", input="decisions"}', values: 0+1000x40}
      - {series: 'baserate_rejected_records_total{job="baserate", input="decisions", reason="bad_score"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: BaserateRecordsRefused
        exp_alerts:
          - exp_labels: {job: baserate, input: labels, severity: notice}
            exp_annotations: {summary: 25% of labels are refused. The rejects say why.}

  - name: a receiver stays down, and another comes back
    interval: 1m
    input_series:
      - {series: 'baserate_outbox_messages{job="baserate", webhook="pager"}', values: 2x30}
      - {series: 'baserate_outbox_messages{job="baserate", webhook="chat"}', values: 2x10 0x20}
      - {series: 'baserate_webhook_deliveries_total{job="baserate", webhook="pager", outcome="dropped"}', values: 0x10 1x20}
      - {series: 'baserate_webhook_deliveries_total{job="baserate", webhook="chat", outcome="retried"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: BaserateOutboxStuck
        exp_alerts:
          - exp_labels: {job: baserate, webhook: pager, severity: page}
            exp_annotations: {summary: "The webhook pager is not taking messages, so its readers hear of no incident."}
      - eval_time: 20m
        alertname: BaserateWebhookDropped
        exp_alerts:
          - exp_labels: {job: baserate, webhook: pager, severity: notice}
            exp_annotations: {summary: "A message to pager was given up. Try `baserate webhooks test`."}

  - name: a disk with too little room for its state, and one with plenty
    interval: 1m
    input_series:
      - {series: 'baserate_disk_free_bytes{instance="a"}', values: 2147483648x30}
      - {series: 'baserate_state_bytes{instance="a"}', values: 8000000000x30}
      - {series: 'baserate_disk_free_bytes{instance="b"}', values: 2147483648x30}
      - {series: 'baserate_state_bytes{instance="b"}', values: 1000000x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: BaserateDiskLow
        exp_alerts:
          - exp_labels: {instance: a, severity: notice}
            exp_annotations: {summary: a has only 2GiB of disk left.}

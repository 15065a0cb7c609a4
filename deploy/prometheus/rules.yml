groups:
  - name: baserate-incidents
    rules:
      # The monitor has already weighed the evidence, so there is no `for`. The labels are those of
      # its own Alertmanager webhook, so using both gives one alert.
      - alert: BaserateIncident
        # A restart or a failover is no resolution, so an alert lasts while its model is missing,
        # for up to five minutes. `keep_firing_for` would also outlast a real resolution, and so
        # fire again what the webhook has ended.
        expr: >
          max by (id, model, segment, kind, severity, escalation) (
            label_replace(baserate_incident_info, "id", "$1", "incident", "(.*)")
            or (
              ALERTS{alertname="BaserateIncident"}
              unless on (model) baserate_open_incidents
              and on (model) last_over_time(baserate_open_incidents[5m])
            )
          )
          unless on (id) label_replace(
            baserate_incident_silence_start_timestamp_seconds <= time()
            and baserate_incident_silence_end_timestamp_seconds > time(),
            "id", "$1", "incident", "(.*)"
          )
        annotations:
          summary: "{{ $labels.kind }} in {{ $labels.model }}, {{ $labels.segment }}"
          description: >-
            {{ with printf "baserate_incident_info{incident=%q}" $labels.id | query -}}
            {{ . | first | label "summary" }} {{ . | first | label "advice" }}
            {{- end }}

  - name: baserate-health
    rules:
      - alert: BaserateAbsent
        expr: absent(baserate_ready)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No baserate process can be scraped, so no model is being watched.

      - alert: BaserateDown
        expr: up{job=~".*baserate.*"} == 0
        for: 5m
        labels: {severity: notice}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Check that it runs, and the token."

      - alert: BaserateNotReady
        expr: baserate_ready == 0
        for: 30m
        labels: {severity: notice}
        annotations:
          summary: "{{ $labels.instance }} is still restoring, or cannot reach Kafka."

      - alert: BaserateModelUnwatched
        expr: >
          max by (model) (max_over_time(baserate_open_incidents[6h]))
          unless max by (model) (baserate_open_incidents)
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "No process evaluates {{ $labels.model }} any more. Silence this if it was removed."

      # A backfill is behind too, but it moves.
      - alert: BaserateWatermarkStalled
        expr: >
          time() - baserate_watermark_timestamp_seconds > 3600
          and changes(baserate_watermark_timestamp_seconds[15m]) == 0
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "Event time has stopped on {{ $labels.instance }}, so nothing is being judged."

      - alert: BaserateLagGrowing
        expr: >
          sum by (job, topic) (baserate_lag_records) > 10000
          and sum by (job, topic) (deriv(baserate_lag_records[10m])) > 0
        for: 15m
        labels: {severity: notice}
        annotations:
          summary: "The workers are falling behind on {{ $labels.topic }}. Add a worker."

      - alert: BaserateRecordsRefused
        expr: >
          sum by (job, input) (rate(baserate_rejected_records_total[15m]))
          / sum by (job, input) (rate(baserate_input_records_total[15m])) > 0.01
        for: 15m
        labels: {severity: notice}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.input }} are refused. The rejects say why."

      - alert: BaserateOutboxStuck
        expr: sum by (job, webhook) (baserate_outbox_messages) > 0
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "The webhook {{ $labels.webhook }} is not taking messages, so its readers hear of no incident."

      - alert: BaserateWebhookDropped
        expr: sum by (job, webhook) (increase(baserate_webhook_deliveries_total{outcome="dropped"}[1h])) > 0
        labels: {severity: notice}
        annotations:
          summary: "A message to {{ $labels.webhook }} was given up. Try `baserate webhooks test`."

      # Merging the stored decisions writes a second copy of some of them.
      - alert: BaserateDiskLow
        expr: baserate_disk_free_bytes < 2^30 or baserate_disk_free_bytes < baserate_state_bytes / 2
        for: 15m
        labels: {severity: notice}
        annotations:
          summary: "{{ $labels.instance }} has only {{ $value | humanize1024 }}B of disk left."

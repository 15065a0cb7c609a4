route:
  receiver: webhook
  # An incident that has got much worse is a new group, so a pager rings though it was acknowledged.
  group_by: [alertname, model, id, escalation]
  group_wait: 2s
  group_interval: 1m
  repeat_interval: 12h

# An incident that grows into a page silences its own notice.
inhibit_rules:
  - source_matchers: [alertname="BaserateIncident", severity="page"]
    target_matchers: [alertname="BaserateIncident", severity="notice"]
    equal: [id]

receivers:
  - name: webhook
    webhook_configs: [{url: "http://receiver:8080/alertmanager", send_resolved: true}]

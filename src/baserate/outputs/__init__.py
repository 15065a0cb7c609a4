"""Prometheus metrics, webhooks, the report and dashboards."""

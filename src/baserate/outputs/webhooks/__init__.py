"""Incidents and triggers, sent from a durable outbox to JSON, Slack, PagerDuty and Alertmanager."""

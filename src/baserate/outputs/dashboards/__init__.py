"""Grafana dashboards, compiled from short YAML sources."""

"""Incidents: the open ones, and the events that their changes give."""

"""Remembers decisions by id, and turns each arrival into signed changes."""

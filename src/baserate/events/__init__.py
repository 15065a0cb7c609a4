"""Bytes, files and tables to checked Arrow rows: the one place that validates."""

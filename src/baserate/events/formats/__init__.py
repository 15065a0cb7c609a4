"""Bytes and tables to columns, whatever the format."""

"""Columns to ids, times, numbers, labels and words, however they are written."""

"""Calibrators, thresholds, and the triggers that carry them."""

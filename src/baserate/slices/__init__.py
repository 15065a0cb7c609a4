"""Slices of traffic in which something has changed, as pure functions of sampled rows."""

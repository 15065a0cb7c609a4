"""Users' own conditions, and river's detectors."""

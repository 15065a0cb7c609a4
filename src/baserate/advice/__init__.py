"""`baserate calibrate`, `threshold` and `compare`: remedies on request, from files or a monitor."""

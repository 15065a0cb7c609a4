"""Pure functions from count tables to figures."""

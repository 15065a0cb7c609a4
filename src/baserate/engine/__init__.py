"""The one engine behind replay, serve, the workers and the Python API."""

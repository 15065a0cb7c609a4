"""The HTTP side of `serve` and `worker`."""

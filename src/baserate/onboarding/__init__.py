"""From a sample of people's own events to a configuration that is known to work."""

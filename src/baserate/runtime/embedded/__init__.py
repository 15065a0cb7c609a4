"""`baserate serve`: the whole monitor in one process, durable in one folder."""

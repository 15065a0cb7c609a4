"""`baserate produce`: event files to Kafka or to `serve`, in order of time."""

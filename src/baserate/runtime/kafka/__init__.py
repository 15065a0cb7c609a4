"""The monitor on Kafka: any number of workers, coordinated by the broker alone."""

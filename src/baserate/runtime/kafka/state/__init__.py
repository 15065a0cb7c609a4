"""What a worker keeps, and how it is stored in topics and on disk."""

"""Talking to Kafka: connections, the group, transactions and topics."""

"""Logs a model's decisions and labels to baserate, and applies its calibrators."""

from baserate_client.calibrator import Calibrator
from baserate_client.client import Client
from baserate_client.outbox import Counts
from baserate_client.serve import Serve

__all__ = ["Calibrator", "Client", "Counts", "Serve"]

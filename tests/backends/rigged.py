"""`baserate`, forgetting within a test's patience, and with a fault planted in each stage."""

from baserate.cli import app
from baserate.config.time import SECOND
from baserate.join import retention
from tests.backends.poison import plant_faults

if __name__ == "__main__":
    # A worker may take two steps, of five seconds each, over one day of a load.
    retention.FORGET_AFTER, retention.HISTORY_HELD_FOR = SECOND, 12 * SECOND
    plant_faults(setattr)
    app()

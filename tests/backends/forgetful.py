"""`baserate`, forgetting within a test's patience."""

from baserate.cli import app
from baserate.config.time import SECOND
from baserate.join import retention

if __name__ == "__main__":
    # A worker may take two steps, of five seconds each, over one day of a load.
    retention.FORGET_AFTER, retention.HISTORY_HELD_FOR = SECOND, 12 * SECOND
    app()

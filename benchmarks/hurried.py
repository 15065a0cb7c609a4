"""`baserate`, but that it waits a second, and not an hour or a week, before it forgets."""

from baserate.cli import app
from baserate.config.time import SECOND
from baserate.join import retention

if __name__ == "__main__":
    retention.FORGET_AFTER = SECOND
    retention.HISTORY_HELD_FOR = SECOND
    app()

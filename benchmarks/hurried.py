"""`baserate`, but that it waits a second, and not an hour, before it forgets what has expired."""

from baserate.cli import app
from baserate.config.time import SECOND
from baserate.engine import watermarks

if __name__ == "__main__":
    watermarks.FORGET_AFTER = SECOND
    app()

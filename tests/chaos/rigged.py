"""`baserate`, but that it forgets in seconds, and signals itself at a chosen step of a commit.

The choice is a file beside the data folder, named as it is with `.trap`: a step and a signal.
"""

import signal
import sys
from contextlib import suppress
from pathlib import Path

from kafka import KafkaAdminClient, KafkaProducer

from baserate.cli import app
from baserate.config.time import SECOND
from baserate.join import retention
from baserate.join.join import Join

# In their order within a commit: the call, and whether the trap springs before or after it.
STEPS = {
    "before the transaction": (KafkaProducer, "begin_transaction", "before"),
    "amid the records": (KafkaProducer, "send", "after"),
    "before the offsets": (KafkaProducer, "send_offsets_to_transaction", "before"),
    "before the commit": (KafkaProducer, "commit_transaction", "before"),
    "after the commit": (KafkaProducer, "commit_transaction", "after"),
    "before the manifest": (Join, "checkpoint", "after"),
    "before the sweep": (Join, "sweep", "before"),
    "before the trim": (KafkaAdminClient, "delete_records", "before"),
}


def rig(trap, step, owner, method, when):
    stock = getattr(owner, method)

    def spring():
        with suppress(FileNotFoundError):
            chosen, _, name = trap.read_text().partition("\n")
            if chosen == step and name:
                trap.unlink()
                signal.raise_signal(signal.Signals[name])

    def rigged(*arguments, **options):
        if when == "before":
            spring()
        result = stock(*arguments, **options)
        if when == "after":
            spring()
        return result

    setattr(owner, method, rigged)


if __name__ == "__main__":
    folder = next(one.removeprefix("--data=") for one in sys.argv if one.startswith("--data="))
    retention.FORGET_AFTER, retention.HISTORY_HELD_FOR = SECOND, 12 * SECOND
    for step, call in STEPS.items():
        rig(Path(folder).with_suffix(".trap"), step, *call)
    app()

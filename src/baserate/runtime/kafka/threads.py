"""kafka-python has calls that wait for ever, so they run where they can be given up on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background(call: Callable[[], object], name: str) -> Future[object]:
    """Unlike an executor's threads, this one does not keep the process from ending."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome

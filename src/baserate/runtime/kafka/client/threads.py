"""kafka-python has calls that wait for ever, so they run where they can be given up on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from kafka.errors import KafkaTimeoutError

Result = TypeVar("Result")


def in_background(call: Callable[[], Result], name: str) -> Future[Result]:
    """Unlike an executor's threads, this one does not keep the process from ending."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome


def in_time(call: Callable[[], Result], seconds: float, doing: str) -> Result:
    """A call that is given up on keeps all it refers to, so it must refer to no task."""
    try:
        return in_background(call, doing).result(seconds)
    except TimeoutError:
        raise KafkaTimeoutError(f"{doing} took over {seconds:g} seconds") from None

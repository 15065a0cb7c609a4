"""A worker takes a changed file as a restart would, but between two sessions of one process."""

import copy
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from kafka.errors import KafkaError

from baserate.config import Config
from baserate.errors import BaserateError
from baserate.runtime.http.backend import UnavailableError
from baserate.runtime.kafka.client.clients import KafkaUnreachableError
from baserate.runtime.kafka.stages.evaluating import check_against_stored
from baserate.runtime.kafka.stages.parsing import Parsing
from baserate.runtime.kafka.state.configurations import Configurations
from baserate.runtime.kafka.state.worker_state import WorkerState

_POLL_SECONDS = 0.05


def request_change(state: WorkerState, config: Config) -> None:
    """From another thread. What can be refused without ending the session, is."""
    if config.kafka != state.kafka:
        raise BaserateError("a change to the `kafka` section takes a restart")
    Parsing(config, state.kafka)
    with _asking_kafka():
        _checked(state, config)
    outcome = Future[None]()
    state.change = config, outcome
    while not outcome.done():
        if state.stopping.wait(_POLL_SECONDS):
            raise UnavailableError("this worker is stopping")
    outcome.result()


def take_change(state: WorkerState) -> None:
    """Between sessions. The last has left fresh snapshots, so they are checked again."""
    if state.change is None:
        return
    (config, outcome), state.change = state.change, None
    try:
        with _asking_kafka():
            configurations = _checked(state, config)
            configurations.declare()
    except BaserateError as error:
        outcome.set_exception(error)
    else:
        state.configure(config, configurations)
        outcome.set_result(None)


def _checked(state: WorkerState, config: Config) -> Configurations:
    configurations = Configurations(config, state.kafka, state.folder)
    configurations.refresh()
    if configurations.is_superseded:
        raise BaserateError("its file has not changed, and a newer one is in force")
    if not configurations.is_in_force:
        candidate = copy.copy(state)
        candidate.configure(config, configurations)
        check_against_stored(candidate)
    return configurations


@contextmanager
def _asking_kafka() -> Iterator[None]:
    try:
        yield
    except (KafkaError, KafkaUnreachableError, OSError) as error:
        raise UnavailableError(f"the change could not be checked or stored: {error}") from None

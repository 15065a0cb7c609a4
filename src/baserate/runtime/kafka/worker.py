"""`baserate worker`: sessions one after another, until a signal or a fault that will not pass."""

import logging
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial
from pathlib import Path

from kafka.errors import AuthorizationError, IncompatibleBrokerVersion, KafkaError

from baserate.config import Config
from baserate.config.kafka import Kafka
from baserate.errors import BaserateError
from baserate.events.formats.registry import RegistryUnavailableError
from baserate.outputs.webhooks.sender import check_secrets
from baserate.runtime.http.reloading import ReloadingApp
from baserate.runtime.http.server import listen, serving, url_of
from baserate.runtime.kafka.backend import WorkerBackend
from baserate.runtime.kafka.client.clients import KafkaUnreachableError, explained, open_admin
from baserate.runtime.kafka.client.threads import in_background
from baserate.runtime.kafka.connection import connected
from baserate.runtime.kafka.reconfiguring import take_change
from baserate.runtime.kafka.session import AbandonedConfigurationError, Session
from baserate.runtime.kafka.stages.evaluating import check_against_stored
from baserate.runtime.kafka.state.copies import keep_copies
from baserate.runtime.kafka.state.shard_cache import DamagedCacheError
from baserate.runtime.kafka.state.worker_state import WorkerState
from baserate.runtime.process import (
    Hangups,
    await_stop,
    locked_folder,
    on_stop_signal,
    reuse_freed_memory,
)

log = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 1
# Within the 30 s that Kubernetes allows. A step that is cut off is simply done again elsewhere.
DRAIN_SECONDS = 25
_LOG_LEVELS = {
    # These repeat each lost connection, or complain whenever a step keeps the network waiting.
    **dict.fromkeys(("cluster", "net.connection", "net.transport", "net.selector"), "CRITICAL"),
    # It warns every few milliseconds for as long as its broker is down.
    "coordinator": "ERROR",
}
_PASSING = (KafkaError, KafkaUnreachableError, RegistryUnavailableError, DamagedCacheError, OSError)


def run_worker(
    config: Config,
    kafka: Kafka,
    folder: Path,
    host: str,
    port: int,
    advertise: str | None,
    file: Path,
    hangups: Hangups,
) -> None:
    reuse_freed_memory()
    for name, level in _LOG_LEVELS.items():
        logging.getLogger(f"kafka.{name}").setLevel(level)
    with locked_folder(folder), listen(host, port, config.http) as listener:
        state = WorkerState(config, kafka, folder, url_of(listener), advertise)
        on_stop_signal(state.stopping.set)
        check_secrets(config.webhooks)  # Any worker may come to send them.
        # This once, trouble with the broker is more likely a mistake than an outage.
        with explained("cannot create or check the internal topics"), open_admin(kafka) as admin:
            state.topics.prepare(admin)
        app = ReloadingApp(WorkerBackend(state), file, host)
        with serving(app, listener):
            jobs: list[Future[object]] = [
                in_background(partial(job, state), job.__name__) for job in (work, keep_copies)
            ]
            for job in jobs:
                job.add_done_callback(lambda _: state.stopping.set())
            hangups.answer(app.reload)
            await_stop(state.stopping)
            finished, unfinished = wait(jobs, DRAIN_SECONDS)
            for job in finished:
                job.result()
            log.info("stopped%s", " without waiting for Kafka" if unfinished else "")


def work(state: WorkerState) -> None:
    is_starting, is_abandoned = True, False
    while not state.stopping.is_set():
        try:
            if is_starting or is_abandoned:
                _put_in_force(state, even_if_superseded=is_abandoned)
                is_starting = is_abandoned = False
            take_change(state)
            with connected(state) as connection, closing(Session(state, connection)) as session:
                session.run()
        except AbandonedConfigurationError as error:
            log.warning("going back from the newer configuration to this worker's: %s", error)
            is_abandoned = True
        except AuthorizationError as error:
            raise BaserateError(
                f"Kafka denies this worker a right that it needs: {error}"
            ) from None
        except IncompatibleBrokerVersion as error:
            raise BaserateError(
                f"workers need Kafka 3.0 or later, and this cluster lacks a request: {error}"
            ) from None
        except _PASSING as error:
            log.warning("starting again from the last commit: %s", error)
            state.restarts += 1
            state.stopping.wait(RETRY_AFTER_SECONDS)


def _put_in_force(state: WorkerState, even_if_superseded: bool) -> None:
    configurations = state.configurations
    configurations.refresh()
    if configurations.is_superseded and not even_if_superseded:
        return
    if not configurations.is_in_force:
        check_against_stored(state)
    configurations.declare()

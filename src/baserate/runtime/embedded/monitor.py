"""The running monitor of `serve`: what its HTTP threads and its own loop share."""

import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from baserate.config import Config
from baserate.config.time import SECOND
from baserate.engine.commands import Command
from baserate.engine.evaluators import Evaluators
from baserate.engine.figures import Figures
from baserate.events.rows import Input
from baserate.incidents.events import IncidentEvent
from baserate.outputs.prometheus import RuntimeMetrics
from baserate.outputs.webhooks.notifier import Notifier
from baserate.runtime.embedded.intake import Intake
from baserate.runtime.embedded.journal import Journal
from baserate.runtime.embedded.store import Store, finish_removed
from baserate.runtime.http.backend import OverloadedError, UnavailableError
from baserate.runtime.http.ingest import Receipt, Upload
from baserate.runtime.process import folder_bytes, wall_time

log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
_RETRY_COMMIT_AFTER = 2 * SECOND


class Monitor:
    """`clock` is the wall time, which a test or a benchmark can speed up."""

    def __init__(
        self, config: Config, folder: Path, url: str, clock: Callable[[], int] = wall_time
    ) -> None:
        self.config, self.lock = config, threading.RLock()
        self._folder, self._url, self._clock = folder, url, clock
        self._journal = Journal(folder)
        self._journal.upgrade()
        finish_removed(config, folder, self._journal, clock())
        self._intake = Intake(config, self._journal, clock)
        self._store = self._open(config)
        self._sending = ExitStack()
        self._restored = 0.0
        self._stopping = False
        # While the disk refuses commits: why, and since when.
        self._blocked: tuple[str, int] | None = None
        # After a fault in the middle of a step, only a restart can give the right state back.
        self._fault: Exception | None = None
        self._throttled = self._commits = self._committed_at = 0
        self._commit_seconds = 0.0

    @property
    def ready(self) -> bool:
        return self._restored == 1 and not (self._blocked or self._fault)

    @property
    def notifier(self) -> Notifier:
        return self._store.notifier

    @property
    def _evaluators(self) -> Evaluators:
        return self._store.pipeline.evaluators

    def start_sending(self) -> None:
        """Webhooks go out from now until `close`."""
        self._sending.enter_context(self.notifier.running())

    def restore(self) -> None:
        self._intake.add(self._store.restore(lambda share: setattr(self, "_restored", share)))
        self._intake.turn_away("decisions")
        self._intake.turn_away("labels")
        self.step()
        self.notifier.end_others(self._evaluators.incidents, self._clock())
        self._restored = 1

    def run(self) -> None:
        """Until `stop`."""
        while not self._stopping:
            self._intake.worth_a_step.wait(_TICK_SECONDS)
            if not self._intake.is_gathering:
                self.step()

    def stop(self) -> None:
        self._stopping = True
        self._intake.worth_a_step.set()

    def close(self) -> None:
        """Leave a checkpoint, so that the next start has nothing to redo."""
        self._intake.close()
        with self.lock:
            self._sending.close()
            if self._restored == 1 and not self._fault:
                self._store.must_checkpoint, self._blocked = True, None
                self.step()
            self._restored = 0
            self._journal.close()

    def step(self, command: Command | None = None) -> None:
        """Count what has been acknowledged, judge as far as the inputs allow, and commit."""
        with self.lock:
            if self._fault:
                raise self._fault
            posts, lagging, now = self._intake.take()
            try:
                self._store.step(posts, lagging, now, command)
            except Exception as error:
                self._fault = error
                raise
            self._commit(now)
            ended = self._clock()
            self._store.was_busy(now, ended)
            if not self._blocked:
                self.notifier.follow(ended, self._evaluators.judged_until, bool(posts or lagging))

    def submit(self, upload: Upload) -> Future[Receipt]:
        if not self.ready:
            raise UnavailableError(self._blocked[0] if self._blocked else "starting; try again")
        return self._intake.submit(upload)

    def turned_away(self, input: Input, error: UnavailableError) -> None:
        self._throttled += isinstance(error, OverloadedError)
        self._intake.turn_away(input)

    def figures(self) -> Mapping[str, Figures]:
        """They reflect every post that has been acknowledged."""
        if self._restored < 1:
            return {}
        self.step()
        return self._evaluators.figures

    def own_incidents(self) -> list[IncidentEvent]:
        return []

    def elsewhere(self) -> Mapping[str, str]:
        return {}

    def peers(self) -> list[str]:
        return []

    def reconfigure(self, config: Config) -> None:
        if self._restored < 1 or self._stopping:
            raise UnavailableError("starting or stopping; try again")
        self._intake.reconfigure(config, lambda: self._switch(config))

    def command(self, command: Command) -> None:
        with self.lock:
            if not self._blocked:
                self._evaluators.check(command)
                self.step(command)
            if self._blocked:
                raise UnavailableError(self._blocked[0])

    def vitals(self) -> RuntimeMetrics:
        progress = self._store.progress
        return RuntimeMetrics(
            ready=self.ready,
            records=dict(self._intake.records.items()),
            rejected={(input, reason): n for (input, reason), n in progress.refusals.items()},
            throttled=self._throttled,
            commits=self._commits,
            commit_seconds=self._commit_seconds,
            committed_at=self._committed_at,
            judge_until=progress.watermarks.judge_until,
            forget_before=progress.watermarks.forget_before,
            state_bytes=folder_bytes(self._folder),
            disk_free_bytes=shutil.disk_usage(self._folder).free,
            outbox_depth=self.notifier.depths,
            deliveries=self.notifier.deliveries,
            restore_progress=self._restored,
        )

    def _open(self, config: Config) -> Store:
        link = config.http.public_url or self._url
        return Store(config, self._folder, self._journal, link, self._clock())

    def _switch(self, config: Config) -> None:
        """As a restart would, from a checkpoint, so no step is ever taken under two settings."""
        with self.lock:
            self._store.must_checkpoint = True
            self.step()
            if self._blocked:
                raise UnavailableError(self._blocked[0])
            started, store = self._clock(), self._open(config)
            self._sending.close()
            store.notifier.succeed(self.notifier)
            self.config, self._store = config, store
            self.start_sending()
            store.was_busy(started, self._clock())
            self.step()
            self.notifier.end_others(self._evaluators.incidents, self._clock())

    def _commit(self, now: int) -> None:
        if self._blocked and now - self._blocked[1] < _RETRY_COMMIT_AFTER:
            return
        started = time.monotonic()
        try:
            if self._store.commit(now):
                self._commits, self._committed_at = self._commits + 1, now
                self._commit_seconds += time.monotonic() - started
        except (OSError, sqlite3.Error) as error:
            # A checkpoint mends whatever was left half done.
            self._store.must_checkpoint = True
            self._blocked = f"the data folder cannot be written: {error}", now
            log.error("%s; posts are refused until it can", self._blocked[0])
        else:
            self._blocked = None

"""A data folder that no process is running on: how a job or a command takes it up."""

import asyncio
import logging
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from baserate.config import Config
from baserate.engine.commands import Command
from baserate.engine.figures import Figures
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.outputs.prometheus import RuntimeMetrics
from baserate.runtime.embedded.journal import FILE_NAME, Journal
from baserate.runtime.embedded.store import Store, finish_removed, stored_config
from baserate.runtime.process import locked_folder, wall_time

log = logging.getLogger(__name__)

# Where `serve` would show the folder, for webhooks to link to.
USUAL_URL = "http://127.0.0.1:8000"


@contextmanager
def opened(folder: Path, config: Config | None = None) -> Iterator[tuple[Store, Journal]]:
    """Without `config`, under the one that it was last written with."""
    if not (config or (folder / FILE_NAME).is_file()):
        raise BaserateError(f"{folder} is not a folder of `replay --state` or `serve`")
    try:
        with locked_folder(folder), closing(Journal(folder)) as journal:
            if not (config := config or stored_config(journal)):
                raise BaserateError(f"first run `replay --state` or `serve` on {folder}")
            journal.upgrade()
            link = config.http.public_url or USUAL_URL
            finish_removed(config, folder, journal, wall_time())
            store = Store(config, folder, journal, link, wall_time())
            store.catch_up(wall_time())
            yield store, journal
    except (OSError, sqlite3.Error) as error:
        raise BaserateError(f"cannot use the state in {folder}: {error}") from None


def send_webhooks(store: Store) -> dict[str, int]:
    """Call after a commit. Returns how many messages each receiver is still owed."""
    store.notifier.release(wall_time())
    store.commit(wall_time())
    owed = store.notifier.deliver_all()
    store.commit(wall_time())
    return owed


class FolderTransport(httpx.BaseTransport):
    """Answers the HTTP API from a folder, with no port, so that commands work alike on both."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        from baserate.runtime.http.app import make_app  # A job has no need of it.

        async def answer(backend: _Backend) -> httpx.Response:
            response = await httpx.ASGITransport(make_app(backend)).handle_async_request(request)
            return httpx.Response(response.status_code, content=await response.aread())

        with opened(self._folder) as (store, _):
            response = asyncio.run(answer(backend := _Backend(store)))
            if backend.has_acted:
                try:
                    for name in send_webhooks(store):
                        log.warning("webhook %s did not take it; the next run tries again", name)
                except BaserateError as error:  # The job's secrets may not be this person's.
                    log.warning("webhooks wait for the next run: %s", error)
        return response


class _Backend:
    """No time passes in it."""

    def __init__(self, store: Store) -> None:
        self._store, self.config = store, store.config
        self.ready, self.lock, self.has_acted = True, threading.RLock(), False

    def figures(self) -> Mapping[str, Figures]:
        return self._store.pipeline.evaluators.figures

    def own_incidents(self) -> list[IncidentEvent]:
        return []

    def elsewhere(self) -> Mapping[str, str]:
        return {}

    def peers(self) -> list[str]:
        return []

    def vitals(self) -> RuntimeMetrics:
        return RuntimeMetrics(ready=True, outbox_depth=self._store.notifier.depths)

    def command(self, command: Command) -> None:
        self._store.pipeline.evaluators.check(command)
        self._store.carry_out(command)
        self._store.commit(wall_time())
        self.has_acted = True

"""Starts the parts of `serve`, and stops them in the opposite order."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from baserate.config import Config
from baserate.errors import BaserateError
from baserate.runtime.embedded.monitor import Monitor
from baserate.runtime.http.ingest import ingest_routes
from baserate.runtime.http.reloading import ReloadingApp
from baserate.runtime.http.server import listen, serving, url_of
from baserate.runtime.process import Hangups, locked_folder

log = logging.getLogger(__name__)


@contextmanager
def started(
    config: Config,
    folder: Path,
    host: str = "127.0.0.1",
    port: int = 0,
    file: Path | None = None,
    hangups: Hangups | None = None,
) -> Iterator[tuple[Monitor, str]]:
    """A monitor that is ready, and its URL. Call its `run`, which `stop` ends from any thread.

    A reload reads `file`.
    """
    with ExitStack() as parts:
        parts.enter_context(locked_folder(folder))
        listener = parts.enter_context(listen(host, port, config.http))
        url = url_of(listener)
        try:
            monitor = Monitor(config, folder, url)
            parts.enter_context(closing(monitor))
            monitor.start_sending()
            app = ReloadingApp(monitor, file, host, ingest_routes(monitor))
            parts.enter_context(serving(app, listener))
            monitor.restore()
        except sqlite3.Error as error:
            raise BaserateError(
                f"cannot open the state in {folder} ({error}); if the disk has room, restore the "
                "folder from a backup"
            ) from None
        if hangups:
            hangups.answer(app.reload)
        log.info("ready")
        yield monitor, url
    log.info("stopped")

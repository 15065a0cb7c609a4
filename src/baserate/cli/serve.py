"""`baserate serve` and `baserate backup`."""

import sys
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from baserate.cli.address import DEFAULT_PORT

Data = Annotated[Path, typer.Option(help="The folder in which the monitor keeps its state.")]


def serve(
    config: Annotated[Path, typer.Option(help="The configuration file.")],
    data: Data = Path("data"),
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = DEFAULT_PORT,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs a token in BASERATE_TOKEN.")
    ] = "127.0.0.1",
) -> None:
    """Run the whole monitor in one process, taking decisions and labels over HTTP."""
    from baserate.runtime.process import Hangups, on_stop_signal, reuse_freed_memory

    hangups = Hangups()
    from baserate.config import load_config
    from baserate.runtime.embedded.serve import started
    from baserate.runtime.logs import start_logging

    # Until the monitor is ready it has acknowledged nothing, and can simply be left.
    on_stop_signal(sys.exit)
    settings = load_config(config)
    start_logging()
    reuse_freed_memory()
    with started(settings, data, host, port, config, hangups) as (monitor, _):
        # From another thread, as the signal may find this one holding a lock that `stop` takes.
        on_stop_signal(lambda: Thread(target=monitor.stop).start())
        monitor.run()


def backup(
    to: Annotated[Path, typer.Option(help="An empty or new folder. To restore, serve from it.")],
    data: Data = Path("data"),
) -> None:
    """Copy the data folder of `serve`, which may be running."""
    from baserate.runtime.embedded.backup import back_up

    back_up(data, to)
    print(f"Copied {data} to {to}")

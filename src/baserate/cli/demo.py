"""`baserate demo`."""

import threading
from pathlib import Path
from typing import Annotated

import typer

from baserate.cli.address import DEFAULT_PORT
from baserate.errors import BaserateError


def demo(
    out: Annotated[Path, typer.Option(help="The folder for a replay's results.")] = Path(
        "out/demo"
    ),
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another stream.")] = 0,
    live: Annotated[
        bool, typer.Option("--live", help="Run `serve` with this traffic, in place of a replay.")
    ] = False,
    port: Annotated[int, typer.Option(help="With --live. 0 takes any free port.")] = DEFAULT_PORT,
    speed: Annotated[
        float,
        typer.Option(min=1e-3, help="With --live: hours of events a second, until the present."),
    ] = 3,
    config: Annotated[
        Path | None,
        typer.Option(help="With --live: only send the traffic, to this configuration's Kafka."),
    ] = None,
) -> None:
    """Monitor a simulated fraud stream with planted shifts, and show what was found."""
    if not live:
        if config:
            raise BaserateError("--config needs --live")
        from baserate.demo.story import tell

        tell(out, seed)
        return

    from baserate.config import load_config
    from baserate.demo.live import send_to_kafka, serve_with_traffic, story_until_today
    from baserate.runtime.process import on_stop_signal

    stop = threading.Event()
    on_stop_signal(stop.set)
    if config:
        send_to_kafka(story_until_today(seed), load_config(config), speed, stop)
    else:
        serve_with_traffic(story_until_today(seed), port, speed, stop)

"""`baserate worker` and `baserate seed`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from baserate.cli.address import DEFAULT_PORT
from baserate.errors import BaserateError

if TYPE_CHECKING:
    from baserate.config import Config
    from baserate.config.kafka import Kafka

ConfigFile = Annotated[Path, typer.Option(help="The configuration file, with a `kafka` section.")]


def worker(
    config: ConfigFile,
    data: Annotated[Path, typer.Option(help="This worker's own folder: a cache of Kafka.")] = Path(
        "data"
    ),
    port: Annotated[
        int, typer.Option(help="For /metrics, the status page and the API.")
    ] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    advertise: Annotated[
        str | None,
        typer.Option(
            envvar="BASERATE_ADVERTISE",
            help="The URL at which other workers reach this one. Left out, its host name and port.",
        ),
    ] = None,
) -> None:
    """Monitor Kafka topics. Start several with the same file to share the work."""
    from baserate.runtime.process import Hangups, on_stop_signal

    hangups = Hangups()
    on_stop_signal(sys.exit)  # Until the worker has begun, it can simply be left.
    from baserate.runtime.kafka.worker import run_worker
    from baserate.runtime.logs import start_logging

    settings, kafka = _load(config)
    start_logging()
    run_worker(settings, kafka, data, host, port, advertise, config, hangups)


def seed(
    config: ConfigFile,
    decisions: Annotated[
        list[str], typer.Option(help="JSON Lines, CSV or Parquet: a file, folder or glob.")
    ],
    labels: Annotated[
        list[str] | None,
        typer.Option(help="The same for labels. Left out, a label column is read."),
    ] = None,
) -> None:
    """Give workers a history from files, before their first start."""
    from baserate.runtime.kafka.seeding import seed_history
    from baserate.runtime.terminal import progress_bar

    settings, kafka = _load(config)
    with progress_bar() as on_progress:
        sent = seed_history(settings, kafka, decisions, labels or [], on_progress)
    print(
        f"Seeded {sent['decisions']:,} decisions and {sent['labels']:,} labels. Start the workers."
    )
    if sent["rejected"]:
        print(f"Refused {sent['rejected']:,} records; they are in the topic {kafka.name}-rejected.")


def _load(path: Path) -> "tuple[Config, Kafka]":
    from baserate.config import load_config

    config = load_config(path)
    if config.kafka is None:
        raise BaserateError(
            f"{path} has no `kafka` section; add one, such as "
            'kafka: {bootstrap_servers: "localhost:9092", decisions: decisions, labels: labels}'
        )
    return config, config.kafka

"""`baserate produce`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from baserate.cli.address import DEFAULT_URL, connect
from baserate.console import say
from baserate.errors import BaserateError

if TYPE_CHECKING:
    from baserate.runtime.produce.feed import Produced


def produce(
    config: Annotated[Path, typer.Option(help="The monitor's configuration file.")],
    decisions: Annotated[
        list[str] | None, typer.Option(help="Any file, folder or glob that `replay` reads.")
    ] = None,
    labels: Annotated[list[str] | None, typer.Option(help="The same for labels.")] = None,
    url: Annotated[
        str | None,
        typer.Option(help=f"Where `serve` is. Left out: the configured Kafka, or {DEFAULT_URL}."),
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(min=1e-3, help="Seconds of events to send each second. Left out: full speed."),
    ] = None,
) -> None:
    """Send event files to Kafka or to `serve`, interleaved by time."""
    from baserate.config import load_config
    from baserate.runtime.produce import feed
    from baserate.runtime.produce.to_kafka import KafkaSink
    from baserate.runtime.produce.to_serve import ServeSink
    from baserate.runtime.terminal import progress_bar

    if not (decisions or labels):
        raise BaserateError("give --decisions, --labels or both")
    settings, pace = load_config(config), feed.Pace(speed) if speed else None
    if settings.kafka and not url:
        sink: KafkaSink | ServeSink = KafkaSink(settings.kafka)
    else:
        sink = ServeSink(connect(url or DEFAULT_URL, settings, "send"))
    with closing(sink), progress_bar() as on_progress:
        produced = feed.produce(
            settings, decisions or [], labels or [], sink, pace, on_progress=on_progress
        )
        forgotten = sink.count_forgotten()
    _report(produced)
    if forgotten is None:
        say("No worker was seen to read them. Any that are refused will be in the rejects topic.")
    elif forgotten:
        raise BaserateError(
            f"{forgotten:,} records were not counted (`too_late`): the monitor has counted that "
            "period and forgotten its ids, so it cannot tell them from repeats. The rest were "
            "counted. To count a period afresh, load it under a new model name."
        )


def _report(produced: "Produced") -> None:
    sent = produced.sent
    say(f"Sent {sent['decisions']:,} decisions and {sent['labels']:,} labels.")
    if produced.has_unread_labels:
        say("The monitor reads the `label` column only if inputs.decisions.fields.label names it.")
    for input, refused in (+produced.refused).items():
        message = f"{refused:,} of {sent[input]:,} {input} were refused; see the monitor's rejects"
        if 2 * refused > sent[input]:
            raise BaserateError(message)
        say(message)

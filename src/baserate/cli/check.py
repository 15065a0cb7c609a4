"""`baserate check`: whether a configuration is valid, and whether it fits the events."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from baserate.console import printable, say

if TYPE_CHECKING:
    from baserate.onboarding.findings import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}
_TOPIC_LIMIT = 200_000


def check(
    config: Annotated[Path, typer.Option(help="The configuration file.")] = Path("baserate.yaml"),
    decisions: Annotated[
        list[str] | None, typer.Option(help="A sample file, folder or glob; - is standard input.")
    ] = None,
    labels: Annotated[list[str] | None, typer.Option(help="The same, for labels.")] = None,
    topics: Annotated[
        bool, typer.Option("--topics", help="Read the latest records of the Kafka topics.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, help="About how many records to read of each input.")
    ] = None,
) -> None:
    """Validate a configuration, and try it on sample files or live topics."""
    from baserate.config import load_config

    settings = load_config(config)
    say(f"{config} is valid; its models are {', '.join(settings.models)}.")
    if not (decisions or labels or topics):
        return

    from baserate.events.parser import Parser
    from baserate.onboarding.findings import findings
    from baserate.onboarding.outlook import outlook
    from baserate.onboarding.survey import DEFAULT_LIMIT, Survey

    parser = Parser(settings.with_every_id(), label_column=not (labels or topics))
    survey = Survey(settings, parser, now=time.time_ns() // 1000)
    if topics:
        from baserate.onboarding.topics import survey_topics

        survey_topics(survey, limit or _TOPIC_LIMIT)
    if decisions:
        survey.read_files("decisions", decisions, limit or DEFAULT_LIMIT)
    if labels:
        survey.read_files("labels", labels, limit or DEFAULT_LIMIT)
    found = findings(survey) + outlook(survey)
    show_findings(found)
    if any(finding.level == "problem" for finding in found):
        raise typer.Exit(1)


def show_findings(found: "list[Finding]", err: bool = False) -> None:
    for finding in found:
        level = typer.style(f"{finding.level:8}", fg=_COLOURS[finding.level])
        typer.echo(f"{level} {printable(f'{finding.subject}: {finding.text}')}", err=err)

"""`baserate init`: a first configuration from sample files."""

import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from baserate.cli.check import show_findings
from baserate.console import warn
from baserate.errors import BaserateError


def init(
    files: Annotated[
        list[str], typer.Argument(help="Decisions and labels in any order, or one file with both.")
    ],
    out: Annotated[Path, typer.Option(help="Where to write; - is standard output.")] = Path(
        "baserate.yaml"
    ),
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    encoding: Annotated[str, typer.Option(help="Of text files, such as cp1252.")] = "utf-8",
    score: Annotated[str | None, typer.Option(help="The score's column, if not guessed.")] = None,
    label: Annotated[str | None, typer.Option(help="The label's column, or `none`.")] = None,
) -> None:
    """Write a commented configuration from samples of your own events."""
    from baserate.config.inputs import ARRIVAL
    from baserate.onboarding.findings import findings
    from baserate.onboarding.guess import guess
    from baserate.onboarding.outlook import outlook

    if out.is_file() and out.stat().st_size and not force:
        raise BaserateError(f"{out} exists; add --force to replace it, or choose another --out")
    draft, inputs, survey = guess(files, encoding, time.time_ns() // 1000, score, label)
    text = draft.as_yaml()
    typer.echo(text, nl=False)
    if str(out) != "-":
        try:
            out.write_text(text, encoding="utf-8")
        except OSError as error:
            raise BaserateError(f"cannot write {out}: {error.strerror}") from None
    typer.echo(err=True)
    show_findings(findings(survey) + outlook(survey), err=True)
    if str(out) == "-":
        return
    # Labels with no time of their own cannot be replayed.
    arriving = inputs.pop("labels", []) if survey.config.inputs.labels.fields.ts == ARRIVAL else []
    sources = [
        word for input, paths in inputs.items() for path in paths for word in (f"--{input}", path)
    ]
    command = shlex.join(["baserate", "replay", "--config", str(out), *sources, "--out", "out"])
    warn(f"\nWrote {out}. Correct any wrong guess in it, then run:\n  {command}")
    if arriving:
        warn(
            f"That leaves out {', '.join(arriving)}, whose labels have no time. Post them to "
            "`baserate serve`, or add them to the decisions as a column."
        )

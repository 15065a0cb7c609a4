"""The `baserate` command. Commands import what they need when run, so that `--help` is quick."""

import gc
import os
import sys
from typing import Annotated

import typer

from baserate.cli.acting import log, note, undo
from baserate.cli.audit import audit
from baserate.cli.calibrate import calibrate
from baserate.cli.check import check
from baserate.cli.compare import compare
from baserate.cli.dashboards import dashboards
from baserate.cli.demo import demo
from baserate.cli.explain import explain
from baserate.cli.export import export
from baserate.cli.incident import incident
from baserate.cli.init import init
from baserate.cli.produce import produce
from baserate.cli.reference import reference
from baserate.cli.reload import reload
from baserate.cli.replay import replay
from baserate.cli.serve import backup, serve
from baserate.cli.status import status
from baserate.cli.threshold import threshold
from baserate.cli.webhooks import webhooks
from baserate.cli.worker import seed, worker
from baserate.console import warn
from baserate.errors import BaserateError

commands = typer.Typer(
    name="baserate",
    help="Monitor classifiers whose positives are rare and whose labels come late.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
commands.command()(demo)
commands.command()(init)
commands.command()(check)
commands.command()(replay)
commands.command()(serve)
commands.command()(produce)
commands.command()(status)
commands.add_typer(incident, name="incident")
commands.command()(explain)
commands.command()(note)
commands.command()(log)
commands.command()(undo)
commands.command()(reload)
commands.command()(backup)
commands.add_typer(reference, name="reference")
commands.add_typer(webhooks, name="webhooks")
commands.command()(worker)
commands.command()(seed)
commands.command()(calibrate)
commands.command()(threshold)
commands.command()(compare)
commands.command()(export)
commands.command()(audit)
commands.command()(dashboards)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"baserate {version('baserate')}")
        raise typer.Exit


@commands.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    # The matrices are small: a second BLAS thread would only burn a core while it waits.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def app() -> None:
    try:
        commands()
    except BaserateError as error:
        warn(f"baserate: {error}")
        sys.exit(2)
    finally:
        gc.freeze()  # Looking through the libraries' objects on the way out takes 0.3 s.

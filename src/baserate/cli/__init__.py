"""The `baserate` command. Commands import what they need when run, so that `--help` is quick."""

import sys

import typer

from baserate.errors import BaserateError

commands = typer.Typer(
    name="baserate",
    help="Monitor classifiers whose positives are rare and whose labels come late.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def app() -> None:
    try:
        commands()
    except BaserateError as error:
        print(f"baserate: {error}", file=sys.stderr)
        sys.exit(2)

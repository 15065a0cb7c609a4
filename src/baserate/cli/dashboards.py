"""`baserate dashboards`."""

from pathlib import Path
from typing import Annotated

import typer

from baserate.errors import BaserateError


def dashboards(
    sources: Annotated[
        list[Path] | None, typer.Argument(help="YAML files with panels or dashboards of your own.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the JSON.")] = Path(
        "dashboards/grafana"
    ),
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit 1 if the JSON is out of date.")
    ] = False,
) -> None:
    """Write the Grafana dashboards, with any panels that you add."""
    from baserate.outputs.dashboards.grafana import dashboard_files

    files = {out / name: text.encode() for name, text in dashboard_files(sources or []).items()}
    try:
        stale = [path for path in files if not (path.exists() and path.read_bytes() == files[path])]
        if not check:
            out.mkdir(parents=True, exist_ok=True)
            for path in stale:
                path.write_bytes(files[path])
    except OSError as error:
        raise BaserateError(f"cannot use {error.filename}: {error.strerror}") from None
    if check and stale:
        typer.echo(f"Out of date: {', '.join(map(str, stale))}", err=True)
        raise typer.Exit(1)
    typer.echo(f"{len(files)} dashboards are up to date in {out}")

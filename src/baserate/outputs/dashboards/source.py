"""The YAML sources: what they may hold, and how users' own join the built-in ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from baserate.config.section import Section
from baserate.errors import BaserateError

GRID_WIDTH = 24
Shows = Literal["now", "as known then", "matured", "by age", "wall time"]


class Panel(Section):
    title: str
    about: str
    type: Literal["timeseries", "stat", "label", "table", "bargauge", "trend"] = "timeseries"
    # By legend or column: PromQL, or just the name of a window's metric.
    queries: dict[str, str] = Field({}, max_length=20)
    # A window's metric with a `bound` label, drawn as a line in its interval.
    estimate: str | None = None
    unit: str = "short"
    units: dict[str, str] = Field({})
    width: int = Field(8, ge=1, le=GRID_WIDTH)
    height: int | None = Field(None, ge=2)
    # From these values on, a stat takes the colour.
    colours: dict[Literal["green", "orange", "red"], float] = Field({})
    # A table's label columns, in order, and the column that it is sorted by, highest first.
    labels: tuple[str, ...] = ()
    sort: str | None = None
    # A trend's horizontal axis: a query's name, or a numeric label.
    x: str | None = None
    # The label that splits a trend's one query into lines.
    lines: str | None = None
    log: bool = False
    # Shown when there is no data.
    empty: str | None = None
    workers_only: bool = False

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.queries or self.estimate):
            raise ValueError("give `queries` or `estimate`")
        if self.estimate and self.type != "timeseries":
            raise ValueError("only a timeseries has an `estimate`")
        if (self.type == "trend") != (self.x is not None):
            raise ValueError("a trend needs `x`, and no other type has one")
        if self.lines and not (self.x and len(self.queries) == 1):
            raise ValueError("`lines` needs a trend with one query")
        return self


class Row(Section):
    title: str
    shows: Shows = "as known then"
    panels: tuple[Panel, ...] = Field(min_length=1)


class Dashboard(Section):
    # With its prefix, within Grafana's 40 characters for a uid.
    name: str = Field(pattern=r"^[a-z0-9-]{1,31}$")
    title: str = ""
    about: str = ""
    rows: tuple[Row, ...] = Field(min_length=1)


def built_in_sources() -> list[Path]:
    """A wheel carries them beside this file; a checkout keeps them beside their JSON."""
    here = Path(__file__).parent
    packaged = here / "sources"
    folder = packaged if packaged.is_dir() else here.parents[3] / "dashboards" / "sources"
    return sorted(folder.glob("*.yaml"))


def read_dashboards(paths: Sequence[Path]) -> list[Dashboard]:
    """A source with an earlier one's `name` adds its rows to that dashboard."""
    dashboards: dict[str, Dashboard] = {}
    for source in map(_read, paths):
        first = dashboards.get(source.name)
        dashboards[source.name] = (
            first.model_copy(update={"rows": first.rows + source.rows}) if first else source
        )
    return list(dashboards.values())


def _read(path: Path) -> Dashboard:
    try:
        return Dashboard.model_validate(yaml.safe_load(path.read_bytes()))
    except OSError as error:
        raise BaserateError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise BaserateError(f"{path} is not valid YAML: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "the file"
        raise BaserateError(f"{path}: {key}: {first['msg']}") from None

"""Where outcomes come from: event files played through the engine, or a running monitor."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from baserate.config import load_config
from baserate.config.http import Http
from baserate.config.time import DAY, to_datetime
from baserate.console import warn
from baserate.engine.extent import Extent
from baserate.engine.figures import Figures
from baserate.errors import BaserateError
from baserate.quality.outcomes import Outcomes
from baserate.runtime.http.client import Client
from baserate.runtime.replay import play_files
from baserate.runtime.terminal import progress_bar

Span = tuple[int, int]

# Files are what the user chose to give, whereas a monitor holds months that no longer apply.
_MONITOR_LOOK_BACK = 28 * DAY


@dataclass(frozen=True)
class Source:
    extents: dict[str, Extent]  # By classifier.
    outcomes: Callable[[str, Span, str, str], Outcomes]  # Of a classifier, segment and version.
    usual_length: int | None = None


@contextmanager
def open_source(
    config: Path, decisions: list[str] | None, labels: list[str] | None, url: str | None
) -> Iterator[Source]:
    if url and not (decisions or labels):
        with closing(Client(url, Http().token_to("read"))) as client:
            yield _monitor_source(client)
    elif decisions and not url:
        with progress_bar() as on_progress:
            replayed = play_files(
                load_config(config),
                decisions,
                labels or [],
                on_progress=on_progress,
                keep_detail=True,
            )
        replayed.check()
        if refused := replayed.refusals.counts.total():
            warn(f"Refused records are left out: {refused:,}. `baserate check` gives the reasons.")
        yield _played_source(replayed.playback.figures)
    else:
        raise BaserateError("give either event files, with --decisions, or a monitor, with --url")


def _played_source(figures: dict[str, Figures]) -> Source:
    return Source(
        {name: one.extent for name, one in figures.items()},
        lambda name, span, segment, version: figures[name].outcomes(span, segment, version),
    )


def _monitor_source(client: Client) -> Source:
    def outcomes(name: str, span: Span, segment: str, version: str) -> Outcomes:
        start, end = (to_datetime(time).isoformat() for time in span)
        fields = client.get(
            "/v1/outcomes", model=name, segment=segment, version=version, start=start, end=end
        )
        return _outcomes_from(fields)

    extents = msgspec.convert(client.get("/v1/extents"), list[Extent])
    return Source({one.name: one for one in extents}, outcomes, _MONITOR_LOOK_BACK)


def _outcomes_from(fields: dict[str, Any]) -> Outcomes:
    arrays = {key: np.array(one, float) for key, one in fields.items() if isinstance(one, list)}
    raw = fields.get("raw") and _outcomes_from(fields["raw"])
    parts: dict[str, Any] = {**fields, **arrays, "raw": raw}
    return Outcomes(**parts)

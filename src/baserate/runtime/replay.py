"""`baserate replay`: event files in, a folder of results out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from baserate.config import Config
from baserate.engine.classes import class_averages, confusion
from baserate.engine.explanations import Explainer
from baserate.errors import BaserateError
from baserate.events.files import Piece, read_pieces
from baserate.events.parser import Parser
from baserate.events.rows import UNMONITORED, Input, Rejected
from baserate.events.sources import Source, expand, total_bytes
from baserate.incidents.events import IncidentEvent
from baserate.outputs.report import render_report
from baserate.private_files import private
from baserate.runtime.embedded.journal import FILE_NAME
from baserate.runtime.parsers import parse_in_order
from baserate.runtime.playback import Playback, Played, mostly_refused

if TYPE_CHECKING:
    from baserate.runtime.embedded.kept import KeptPlayback

# The stage, the work done in it, and its total.
Progress = Callable[[str, int, int], None]


@dataclass
class Refusals:
    """How many records were refused, by input and reason, with the first of each."""

    counts: Counter[tuple[Input, str]] = field(default_factory=Counter)
    first: dict[tuple[Input, str], Rejected] = field(default_factory=dict)

    def add(self, rejected: list[Rejected]) -> None:
        for record in rejected:
            self.counts[record.input, record.reason] += 1
            self.first.setdefault((record.input, record.reason), record)


@dataclass(frozen=True)
class Replayed:
    playback: Played
    refusals: Refusals
    kept: "KeptPlayback | None"  # The playback, if it adds to a data folder.

    def open_incidents(self, severities: Collection[str]) -> list[IncidentEvent]:
        every = (one for figures in self.playback.figures.values() for one in figures.incidents)
        return [one for one in every if one.severity in severities]

    def check(self) -> None:
        """Figures from a mostly refused input, or without any of its labels, would mislead."""
        totals = [Counter(figures.status.totals) for figures in self.playback.figures.values()]
        has_decisions = any(one["decisions"] for one in totals)
        # A job weighs its refusals before it commits, and its first labels have no decisions.
        if self.kept and has_decisions:
            return
        for input, accepted in (
            ("decisions", ("decisions", "duplicate_decisions")),
            ("labels", ("labels",)),
        ):
            refused = Counter(
                {key: n for key, n in self.refusals.counts.items() if key[0] == input}
            )
            taken = self._records(totals, (*accepted, UNMONITORED + input))
            if refused.total() > taken:
                example = self.refusals.first[refused.most_common(1)[0][0]]
                raise BaserateError(mostly_refused(refused.total(), taken, example))
        if not has_decisions and any(one[UNMONITORED + "decisions"] for one in totals):
            raise BaserateError("no decision's id is within `monitored_share`; raise it")
        if not has_decisions:
            raise BaserateError("the input holds no decisions")
        if any(one["labels"] for one in totals) and not any(one["joined_labels"] for one in totals):
            raise BaserateError(
                "no label found its decision. Do the two inputs write ids the same way? "
                "`baserate check` compares them."
            )

    def _records(self, totals: list[Counter[str]], names: tuple[str, ...]) -> int:
        """A model's classes all count the same records."""
        classifiers = self.playback.config.classifiers.values()
        pairs = zip(classifiers, totals, strict=True)
        return sum(
            {one.model_name: sum(own[name] for name in names) for one, own in pairs}.values()
        )


def play_files(
    config: Config,
    decisions: list[str],
    labels: list[str],
    on_rejected: Callable[[list[Rejected]], None] = lambda _: None,
    on_progress: Progress = lambda *_: None,
    keep_detail: bool = False,
    state: Path | None = None,
    notify: bool = False,
    cores: int = 1,
) -> Replayed:
    """Without label files, a `label` column of the decisions is read. `notify` needs `state`."""
    parser, refusals = Parser(config, label_column=not labels), Refusals()
    inputs: dict[Input, list[Source]] = {"decisions": expand(decisions), "labels": expand(labels)}
    size = done = 0

    def refuse(rejected: list[Rejected]) -> None:
        refusals.add(rejected)
        on_rejected(rejected)

    def advance(read: int) -> None:
        nonlocal done
        done += read
        on_progress("Reading", done, size)

    def pieces() -> Iterator[Piece]:
        nonlocal size
        if kept:
            inputs.update({input: kept.unread(input, paths) for input, paths in inputs.items()})
        size = sum(total_bytes(paths) for paths in inputs.values())
        for input, paths in inputs.items():
            yield from read_pieces(parser, input, paths, advance)

    kept = None
    if state:
        # It brings the store and the webhooks, which take a tenth of a second to import.
        from baserate.runtime.embedded.kept import KeptPlayback

        kept = KeptPlayback(config, state, refuse, notify)
    with closing(kept or Playback(config, refuse, keep_detail)) as playback:
        batches = parse_in_order(parser, pieces(), cores)
        playback.play(batches, lambda rows, total: on_progress("Judging", rows, total))
    return Replayed(playback, refusals, kept)


def replay(
    config: Config,
    decisions: list[str],
    labels: list[str],
    out: Path,
    on_progress: Progress = lambda *_: None,
    state: Path | None = None,
    notify: bool = False,
    cores: int = 1,
) -> Replayed:
    encoder = msgspec.json.Encoder()
    if (out / FILE_NAME).exists() or (state and state.resolve() == out.resolve()):
        raise BaserateError(f"{out} is a data folder; give --out a folder of its own")
    try:
        out.mkdir(parents=True, exist_ok=True)
        rejects = private(out / "rejected.jsonl").open("wb")
    except OSError as error:
        raise BaserateError(f"cannot write to {out}: {error.strerror}") from None
    # A failed run must not leave an earlier one's results looking like its own.
    for name in (
        "metrics.parquet",
        "windows.parquet",
        "vintages.parquet",
        "averages.parquet",
        "confusion.parquet",
        "alerts.jsonl",
        "triggers.jsonl",
        "explanations.jsonl",
        "record.jsonl",
        "report.html",
    ):
        (out / name).unlink(missing_ok=True)

    def write_rejects(rejected: list[Rejected]) -> None:
        rejects.write(encoder.encode_lines(rejected))

    with rejects:
        replayed = play_files(
            config,
            decisions,
            labels,
            write_rejects,
            on_progress,
            state=state,
            notify=notify,
            cores=cores,
        )
    replayed.check()
    playback, refusals = replayed.playback, replayed.refusals.counts
    if replayed.kept:
        (out / "rejected.jsonl").write_bytes(replayed.kept.rejected_lines)
        refusals = replayed.kept.rejected_counts
    playback.daily().to_parquet(out / "metrics.parquet", index=False)
    playback.windows().to_parquet(out / "windows.parquet", index=False)
    playback.vintages().to_parquet(out / "vintages.parquet", index=False)
    if any(model.classes for model in config.models.values()):
        class_averages(config, playback.daily()).to_parquet(out / "averages.parquet", index=False)
        confusion(playback.figures.values()).to_parquet(out / "confusion.parquet", index=False)
    (out / "alerts.jsonl").write_bytes(encoder.encode_lines(playback.alerts))
    (out / "triggers.jsonl").write_bytes(encoder.encode_lines(playback.triggers))
    explained = [
        one for figures in playback.figures.values() for one in Explainer(figures).shifts()
    ]
    private(out / "explanations.jsonl").write_bytes(encoder.encode_lines(explained))
    records = [one.record.as_json(name) for name, one in playback.figures.items()]
    (out / "record.jsonl").write_bytes(encoder.encode_lines(records))
    report = render_report(playback.figures, rejected=refusals, explanations=explained, state=state)
    private(out / "report.html").write_text(report, encoding="utf-8")
    return replayed

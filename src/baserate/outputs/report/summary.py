"""What the page says and draws of one model. Each part is worked out when a template asks."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from baserate.config.rules import MATURED
from baserate.config.time import DAY
from baserate.engine.figures import EVERY_VERSION, Figures
from baserate.engine.status import Status
from baserate.incidents.events import IncidentEvent
from baserate.outputs.intervals import with_shown_intervals
from baserate.outputs.report.address import Address
from baserate.outputs.report.charts import breakdowns
from baserate.outputs.report.charts.over_time import history_charts
from baserate.outputs.report.charts.signal import signal_charts
from baserate.outputs.report.charts.style import Chart
from baserate.outputs.report.charts.thresholds import Thresholds
from baserate.outputs.report.columns import HEADLINE, Data
from baserate.outputs.report.history import periods
from baserate.outputs.report.incidents import Incident, incidents_of
from baserate.outputs.report.segment_table import segment_table
from baserate.outputs.report.standing import Standing
from baserate.outputs.report.words import counted, moment, percent, period, spaced
from baserate.outputs.segments import longest_window, segment_rows, worst_first
from baserate.remedy.trigger import Trigger
from baserate.slices.explanation import Explanation

Row = dict[Any, Any]

# Totals that the heading gives, or that are no oddity.
_USUAL_TOTALS = ("decisions", "labels", "joined_labels")
_MOST_NAMED = 12
_MOST_VERSIONS = 6
# Under a month of labels, a month's curve says little that the daily chart does not.
_VINTAGES_FROM = 28 * DAY
_TILES = [*HEADLINE, "amount_caught", "amount_missed", "recall_by_amount", "precision_by_amount"]
_TILES += ["approved_bad_rate", "actual_to_expected"]


class Summary:
    """With an `address`, it draws what that asks for. Without, it draws every choice on offer.

    `others` are the incidents that the runtime itself has open.
    """

    def __init__(
        self,
        figures: Figures,
        others: Sequence[IncidentEvent] = (),
        address: Address | None = None,
        offered_segments: int = 1,
    ) -> None:
        self.figures, self.status, self.name = figures, figures.status, figures.classifier.name
        self._address, self._offered = address, offered_segments
        self.standing = Standing.of(figures, others)
        self.incidents = incidents_of(figures, others)
        self.window, self.periods = longest_window(figures), periods(figures)
        self.curve_windows = list(dict.fromkeys((self.window, MATURED)))

    @property
    def open(self) -> list[Incident]:
        still_open = (one for one in self.incidents if not one.resolution)
        return sorted(still_open, key=lambda one: one.verdict.severity != "page")

    @property
    def past(self) -> list[Incident]:
        return [one for one in self.incidents if one.resolution]

    @property
    def other_triggers(self) -> list[Trigger]:
        """Those whose incident is no longer remembered."""
        known = {one.id for one in self.incidents}
        return [one for one in self.figures.triggers[::-1] if one.incident not in known]

    @property
    def notes(self) -> list[tuple[bool, str]]:
        """Sentences about the data, each with whether it is a warning."""
        share = self.figures.classifier.model.monitored_share
        scaled = f"Only {percent(share)} of the ids are monitored. Counts below are scaled to all."
        return [*_notes(self.status), *[(False, scaled)] * (share < 1)]

    @cached_property
    def windows(self) -> dict[str, Row]:
        """The rows of segment `all`."""
        whole = {row["window"]: row for row in self._rows if row["model_version"] == EVERY_VERSION}
        return {name: whole[name] for name in self.figures.spans if name in whole}

    @property
    def versions(self) -> list[Row]:
        """The busiest in the longest window."""
        whole = self.windows.get(self.window)
        rows = [row for row in self._rows if row["window"] == self.window and row is not whole]
        return sorted(rows, key=lambda row: -row["decisions"])[:_MOST_VERSIONS]

    @property
    def basis(self) -> str:
        """What the longest window's estimates rest on; empty if it has no decisions."""
        return str(self.windows.get(self.window, {}).get("estimate_basis", ""))

    @property
    def shows_approvals(self) -> bool:
        """For slow outcomes, which have vintages, and where alerts have none."""
        is_slow = self.figures.classifier.model.labels.horizon >= _VINTAGES_FROM
        return is_slow or "unidentified" in self.figures.windows()["estimate_basis"].array

    @cached_property
    def gaps(self) -> list[tuple[str, list[list[float]]]]:
        """By segment: each ratio to the rest, with the ends of its interval.

        Recall and false positives are of the matured week, as groups' labels may differ in speed.
        """
        parts = [
            segment_rows(self.figures, over).filter(like=f"{name}_vs_rest")
            for name, over in (("alert_rate", self.window), ("recall", MATURED), ("fpr", MATURED))
        ]
        table = pd.concat(parts, axis=1).dropna(how="all")
        least = pd.concat([table.filter(like="_low"), 1 / table.filter(like="_high")], axis=1)
        widest = table.loc[least.max(axis=1).nlargest(_MOST_NAMED).index]
        return list(zip(widest.index, widest.to_numpy().reshape(-1, 3, 3).tolist(), strict=True))

    @cached_property
    def segments(self) -> list[str]:
        """Those on offer: the worst."""
        return list(dict.fromkeys(["all", *worst_first(self.figures)]))[: self._offered]

    def segment_table(self) -> Data:
        return segment_table(self.figures, self._address)

    def history(self) -> dict[str, dict[str, list[Chart]]]:
        """By segment and period."""
        segments, steps = self.segments, self.periods
        if address := self._address:
            segments, steps = [address.segment or "all"], _chosen(steps, address.period)
        known = self.figures.view.counts.vocabulary.segments.codes
        return {
            name: history_charts(self.figures, self.incidents, name, steps)
            for name in segments
            if name in known
        }

    def curves(self) -> dict[str, tuple[Chart, Thresholds | None]]:
        """By window."""
        windows, figures = self.curve_windows, self.figures
        return {
            one: (breakdowns.reliability_chart(figures, one), Thresholds.of(figures, one))
            for one in (_chosen(windows, self._address.window) if self._address else windows)
        }

    def features(self) -> list[Chart]:
        return breakdowns.feature_charts(self.figures, self.window)

    def delay(self) -> Chart:
        return breakdowns.delay_chart(self.figures)

    def vintages(self) -> Chart:
        return breakdowns.vintage_chart(self.figures)

    def signals(self, incident: Incident, explanation: Explanation | None) -> list[Chart]:
        return signal_charts(self.figures, incident, explanation) if self.status.start else []

    @cached_property
    def _rows(self) -> list[Row]:
        table = self.figures.windows()
        return with_shown_intervals(table[table["segment"] == "all"], _TILES).to_dict("records")


def _chosen(offered: list[str], wanted: str) -> list[str]:
    return [wanted] if wanted in offered else offered[:1]


def _notes(status: Status) -> Iterator[tuple[bool, str]]:
    if status.start:
        yield status.reference == "waiting", _reference(status)
    if status.start and not status.totals.get("joined_labels"):
        yield True, "No label has found its decision yet."
    if status.always_null_features:
        yield True, f"Always null, so not watched: {_some(status.always_null_features)}."
    if status.overflow_segments:
        yield True, f"Values past max_segments are counted in {_some(status.overflow_segments)}."
    if status.orphan_labels:
        yield True, f"{counted(status.orphan_labels, 'orphan label')} never found a decision."
    if status.waiting_labels:
        yield False, f"Still waiting for a decision: {counted(status.waiting_labels, 'label')}."
    oddities = [
        f"{what if ':' in what else spaced(what)} ({count:,})"
        for what, count in sorted(status.totals.items(), key=lambda item: -item[1])
        if count and what not in _USUAL_TOTALS
    ]
    if oddities:
        yield False, f"Also counted: {_some(oddities)}."


def _reference(status: Status) -> str:
    if status.reference == "waiting":
        begin = "once it has enough decisions"
        if (due := status.verdicts_from) and not (
            status.judged_until and status.judged_until > due
        ):
            begin = f"when the decisions reach {moment(due)}"
        return f"There is no reference yet. Figures are counted, and verdicts begin {begin}."
    source = period(*status.reference_period) if status.reference_period else "a validation file"
    caveat = {
        "learning": f" It is {status.reference_progress:.0%} complete, so verdicts are cautious.",
        "maturing": " Some of its labels are still to come.",
    }
    return f"The reference is {source}.{caveat.get(status.reference, '')}"


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")

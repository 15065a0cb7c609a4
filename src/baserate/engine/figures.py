"""What one classifier's counts show, as tables for people. Undefined figures are null."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from baserate.config import Classifier
from baserate.config.rules import MATURED
from baserate.config.time import DAY, HOUR, format_duration
from baserate.counts.tallies import Tag
from baserate.counts.views import Tally, View, matured_week
from baserate.engine.extent import Extent, extent_of
from baserate.engine.state import Columns, State
from baserate.engine.status import Status, status_of
from baserate.engine.tables import EVERY_VERSION as EVERY_VERSION
from baserate.engine.tables import Tables
from baserate.engine.track_record import TrackRecord
from baserate.engine.trends import Grid
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.incidents.log import CommandLog
from baserate.quality import breakdowns
from baserate.quality.distributions import Distribution
from baserate.quality.nowcast import Nowcast
from baserate.quality.outcomes import Outcomes, expected_outcomes
from baserate.quality.raw_outcomes import with_raw_outcomes
from baserate.quality.review_queue import review_queue
from baserate.quality.sheet import Sheet
from baserate.quality.vintages import vintage_curves
from baserate.remedy.trigger import Trigger

_LAST_TIME = 230 * 366 * DAY

# A window's name, or its start and end.
Window = str | tuple[int, int]


class Figures:
    """In a `finite` input the windows end with the decisions, though labels may go on for weeks."""

    def __init__(self, classifier: Classifier, state: State, finite: bool = False) -> None:
        self._finite = finite
        self.classifier, self._state, self._counts = classifier, state, state.counts
        model = classifier.model
        clock = state.counts.clock(model) or 0
        self.view = View(
            state.counts, model, clock, state.judge.mature_before(state.counts, model, clock)
        )
        self._tables = Tables(classifier.name, self.view, state)

    @property
    def state(self) -> State:
        """To read, never to change."""
        return self._state

    @property
    def incidents(self) -> list[IncidentEvent]:
        """The latest line of each open incident."""
        return list(self._state.judge.incidents.shown.values())

    @property
    def commands(self) -> CommandLog:
        return self._state.commands

    def if_reset(self, start: int, end: int) -> tuple[list[IncidentEvent], int]:
        """The incidents that this reference would close, and when verdicts would resume."""
        judge, model = self._state.judge, self.classifier.model
        first_fit = self._state.new_period(model, start, end).fits(model)[0] * HOUR
        closes = judge.resting_on_reference(judge.incidents.shown)
        return list(closes.values()), max(first_fit, judge.now)

    @property
    def alerts(self) -> list[IncidentEvent]:
        return self._state.alerts

    @property
    def triggers(self) -> list[Trigger]:
        return self._state.triggers

    @cached_property
    def status(self) -> Status:
        return status_of(self._state, self.classifier.model)

    @cached_property
    def record(self) -> TrackRecord:
        return TrackRecord.of(self._state)

    @cached_property
    def extent(self) -> Extent:
        positives_only = bool(self.nowcast.delay.positives_only.any())
        return extent_of(self.classifier, self.view, self._state, positives_only)

    @cached_property
    def complete_until(self) -> int:
        """Up to here, a period without decisions had none: they are not merely still to be sent."""
        latest = self._counts.latest_decisions.time() or 0
        judged = (self._state.judge.next_hour or 0) * HOUR
        # The last hour of a file is never judged.
        return max(latest, min(judged + HOUR, self._counts.input_ends) if self._finite else judged)

    def usual(self, segment: str = "all") -> dict[str, float]:
        """The reference's own headline figures; none for a segment that it does not have."""
        reference = self._state.judge.schedule.reference
        if reference and segment in reference.segments.indexes:
            return reference.figures(segment, self.view.model.costs)
        return {}

    @cached_property
    def spans(self) -> dict[str, tuple[int, int]]:
        """Each window's start and end. A sliding one takes in the whole of both end buckets."""
        view = self.view
        now = max(view.clock, (self._state.judge.next_hour or 0) * HOUR - 1)
        if self._finite:
            now = self._counts.latest_decisions.time() or now
        end = (now // view.bucket + 1) * view.bucket
        spans = {
            format_duration(length): ((now + 1 - length) // view.bucket * view.bucket, end)
            for length in view.model.windows
        }
        return spans | {MATURED: matured_week(min(view.mature_before, now + DAY))}

    def daily(self) -> pd.DataFrame:
        """A row per segment and UTC day of decision time."""
        return self._daily

    def course(self, segment: str, grid: Grid) -> pd.DataFrame:
        """One segment's row for each period, without working out thousands of others.

        A period without decisions is all null. Periods under a day begin at `hourly_from`.
        """
        if grid.step == DAY and "_daily" in vars(self):
            table = self._daily[self._daily["segment"] == segment]
        else:
            code, parts = self._counts.vocabulary.segments.codes.get(segment, -1), []
            for part in self._state.archive if grid.step == DAY else ():
                rows = np.flatnonzero(part["segment"] == code)
                parts.append({name: column[rows] for name, column in part.items()})
            parts += self._tables.tumbling(grid.step, grid.start, grid.end, code)
            table = self._tables.frame(parts, ["start"])
        return table.drop_duplicates("start").set_index("start").reindex(grid.index)

    def daily_columns(self, start: int, end: int) -> list[Columns]:
        return self._tables.tumbling(DAY, start, end)

    def every(self, length: int) -> pd.DataFrame:
        """A row per segment and tumbling period, as far back as the tables allow that length."""
        tallies = self._counts.tallies
        if length % tallies.bucket:
            raise BaserateError(f"a period must be a multiple of {format_duration(tallies.bucket)}")
        start = self._state.archived_before
        if length % DAY:
            start = max(start, tallies.others_daily_before)
        return self._tables.frame(
            self._tables.tumbling(length, -(-start // length) * length, _LAST_TIME), ["start"]
        )

    def windows(self) -> pd.DataFrame:
        """A row per window, model version (each, and `all`) and segment that has decisions."""
        return self._windows

    def between(self, start: int, end: int) -> pd.DataFrame:
        """The rows of `windows` for any period."""
        return self._tables.frame(
            self._tables.by_version("custom", start, end), ["window", "model_version"]
        )

    def reliability(
        self,
        window: Window,
        binning: str = "log_odds",
        segment: str = "all",
        version: str = EVERY_VERSION,
    ) -> pd.DataFrame:
        """`binning` is `log_odds` or `equal_width`. Empty for scores that are not probabilities."""
        table = pd.DataFrame(breakdowns.reliability(self._sheet(window, segment, version), binning))
        return table if self.view.model.score.is_probability else table[:0]

    def actions(
        self, window: Window, segment: str = "all", version: str = EVERY_VERSION
    ) -> pd.DataFrame:
        return pd.DataFrame(breakdowns.by_action(self._sheet(window, segment, version)))

    def tagged(
        self, tag: str, window: Window, segment: str = "all", version: str = EVERY_VERSION
    ) -> pd.DataFrame:
        """Decisions by the value of `decided_by`, `degraded` or `predicted`."""
        tags = self._select(self.view.tags, window, segment, version)
        return pd.DataFrame(breakdowns.by_tag(self.view, tags, Tag[tag.upper()]))

    def outcomes(
        self, window: Window, segment: str = "all", version: str = EVERY_VERSION
    ) -> Outcomes:
        """Old counts are kept by day, so give whole days for any period before the last week."""
        start, end = self._span(window)
        days = (min(end, self.view.clock + 1) - max(start, self._counts.start or 0)) / DAY
        ranks = self._select(self.view.ranks, window, segment, version)
        raw = self._select(self.view.raw, window, segment, version)
        sheet = self._sheet(window, segment, version)
        return with_raw_outcomes(
            expected_outcomes(sheet, ranks, max(days, 1 / 24)), sheet, raw, ranks
        )

    def vintages(self) -> pd.DataFrame:
        """A row per month of approvals and day of age, with the share that has gone bad by then."""
        return self._vintages

    def delay_curve(self) -> pd.DataFrame:
        """By action and class, the share of its decisions that are labelled by each age."""
        arrived = self.nowcast.delay.arrived[:, :, 1:]
        hours = np.unique(np.rint(np.geomspace(1, max(1, arrived.shape[2]), 60)).astype(int))
        rows = [
            (action, name, hour, arrived[code, label, hour - 1])
            for code, action in enumerate(self._counts.vocabulary.actions.names)
            for label, name in enumerate(("negative", "positive"))
            if arrived[code, label].any()
            for hour in hours
        ]
        return pd.DataFrame(rows, columns=["action", "class", "age_hours", "share"])

    def distributions(self, window: Window) -> dict[str, Distribution]:
        """Each feature's histogram beside the reference's, in segment `all`; none without one."""
        reference, (start, end) = self._state.judge.schedule.reference, self._span(window)
        if not (reference and reference.features):
            return {}
        timeline, signals = self._counts.timeline, reference.features.signals
        hours = range(start // HOUR, -(-end // HOUR))
        current = signals.histograms_of(timeline, hours)
        return {
            one.name: Distribution.of(one if signals.knows(one) else one.at(0), before, now, hours)
            for one, before, now in zip(
                timeline.features, signals.histograms, current, strict=False
            )
            if one.name in signals.learned
        }

    def feature_drift(self, window: Window) -> pd.DataFrame:
        """A row per feature, the furthest from the reference first."""
        rows = [
            {"feature": name, **one.distances()}
            | {"missing_share": one.current[-1] / (one.current.sum() or np.nan)}
            | {"reference_missing_share": one.reference[-1] / (one.reference.sum() or np.nan)}
            for name, one in self.distributions(window).items()
        ]
        columns = ["feature", "psi", "jensen_shannon", "missing_share", "reference_missing_share"]
        return pd.DataFrame(rows, columns=columns).sort_values(
            "psi", ascending=False, ignore_index=True
        )

    @property
    def nowcast(self) -> Nowcast:
        return self._tables.nowcast

    @cached_property
    def _daily(self) -> pd.DataFrame:
        # History may have come for days before those that are archived.
        recent = self.daily_columns(0, _LAST_TIME)
        return self._tables.frame([*self._state.archive, *recent], ["start"])

    @cached_property
    def _vintages(self) -> pd.DataFrame:
        archive = self._state.archive
        archived = {
            name: np.concatenate([[], *(part[name][part["segment"] == 0] for part in archive)])
            for name in ("start", "fn", "tn")
        }
        table = vintage_curves(self.view, self.nowcast, pd.DataFrame(archived))
        table.insert(0, "model", self.classifier.name)
        return table

    @cached_property
    def _windows(self) -> pd.DataFrame:
        queue, parts = review_queue(self.view, self.nowcast), []
        for window, span in self.spans.items():
            whole, by_version = self._tables.by_version(window, *span)
            waiting = {name: column[whole["segment"]] for name, column in queue.items()}
            parts += [whole | waiting, by_version]
        return self._tables.frame(parts, ["window", "model_version"])

    def _span(self, window: Window) -> tuple[int, int]:
        if isinstance(window, str) and window not in self.spans:
            raise BaserateError(f"there is no window {window!r}; there are {', '.join(self.spans)}")
        return self.spans[window] if isinstance(window, str) else window

    def _select(
        self, read: Callable[[int, int, int], Tally], window: Window, segment: str, version: str
    ) -> Tally:
        tally = read(*self._span(window), self._counts.vocabulary.segments.codes.get(segment, -1))
        if version == EVERY_VERSION:
            return tally
        return tally.where(tally.version == self._counts.tallies.versions.codes.get(version, -1))

    def _sheet(self, window: Window, segment: str, version: str) -> Sheet:
        cells = self._select(self.view.cells, window, segment, version)
        return Sheet(self.view, self.nowcast, cells, np.zeros_like(cells.time), 1)

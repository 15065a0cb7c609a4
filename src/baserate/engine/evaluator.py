"""One classifier's counts, verdicts and remedies. It does no I/O and reads no wall clock."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from baserate.config import Classifier
from baserate.config.time import DAY, HOUR
from baserate.counts.counts import Counts
from baserate.counts.rows import Rows
from baserate.counts.timeline import VALIDATION_HOUR
from baserate.engine import snapshot
from baserate.engine.explaining import SHIFTS, explain_incident
from baserate.engine.figures import Figures
from baserate.engine.series import check_rules
from baserate.engine.state import State
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.incidents.log import CommandLog
from baserate.isolation import all_or_nothing
from baserate.join.changes import Changes
from baserate.remedy.trigger import Trigger
from baserate.shift.interface import Step
from baserate.shift.judge import Judge
from baserate.shift.schedule import Period

# Incident events and triggers that are kept for the report; the outputs have them all.
_KEPT_LINES = 1_000


class Evaluator:
    """With `keep_detail` nothing is rolled up or dropped, which only a finite input allows."""

    def __init__(
        self, classifier: Classifier, saved: bytes | None = None, keep_detail: bool = False
    ) -> None:
        self.classifier, self._model, self._keep_detail = classifier, classifier.model, keep_detail
        self._state = state = snapshot.load(saved, State) if saved else State.new(classifier)
        state.adopt(classifier)
        state.counts.vocabulary.reserve(self._model)
        self._figures: Figures | None = None
        self._keys = _keys_by_id(state.judge)
        # Set for an input that ends, whose windows then end with its decisions.
        self.finite = False
        setting = self._model.reference.model_dump_json()
        if setting != state.reference_setting:
            self._follow_new_reference()
            state.reference_setting = setting

    @property
    def figures(self) -> Figures:
        """Valid until the next change, and worked out only as far as it is asked."""
        if self._figures is None:
            self._figures = Figures(self.classifier, self._state, self.finite)
        return self._figures

    @property
    def counts(self) -> Counts:
        return self._state.counts

    @property
    def commands(self) -> CommandLog:
        return self._state.commands

    @property
    def is_new(self) -> bool:
        return self._state.counts.start is None

    @property
    def clock(self) -> int:
        """The latest time accepted; 0 before any decision."""
        return self._state.counts.clock(self._model) or 0

    def catch_up(self, clock: int) -> None:
        """Let time pass to where another model on the same inputs has come."""
        if clock > self.clock:
            self._state.counts.others_clock, self._figures = clock, None

    def end_input(self, last_decision: int) -> None:
        self.finite, self._figures = True, None
        self.counts.input_ends = max(self.counts.input_ends, last_decision)

    def count(self, changes: Changes) -> None:
        self._figures = None
        self._state.counts.add(changes, self._model)

    def validate_against(self, changes: Changes) -> None:
        """Take a validation file's joined rows as the reference, before anything is counted."""
        counts = self._state.counts
        if self._model.counted_features:
            counts.timeline.scale_features(self._model, changes.decisions, 0)
        for table in (changes.decisions, changes.labels):
            if table is not None:
                hour = pa.array(np.full(len(table), VALIDATION_HOUR * HOUR))
                for name in {"ts", "known"} & set(table.column_names):
                    table = table.set_column(table.column_names.index(name), name, hour)
                rows = Rows.of(table, counts.vocabulary, self._model)
                counts.timeline.add(rows)
                counts.add_to_sample(rows, self._model)
        counts.timeline.settle(VALIDATION_HOUR + 1)

    def advance(self, judge_until: int, forget_before: int) -> list[IncidentEvent | Trigger]:
        """Judge each whole hour up to `judge_until`; nothing will change before `forget_before`
        less `labels.keep`."""
        state, judge = self._state, self._state.judge
        if state.counts.waiting:
            with judge.guard("scaling features", judge_until // HOUR), all_or_nothing(state.counts):
                state.counts.complete_until(judge_until, self._model)
        lines: list[IncidentEvent | Trigger] = list(self._take_events())
        before = judge.next_hour
        for step in judge.hours(state.counts, self._model, judge_until):
            lines += self._follow_up(step)
        lines += self._take_events()
        state.alerts += [line for line in lines if isinstance(line, IncidentEvent)]
        state.triggers += [line for line in lines if isinstance(line, Trigger)]
        del state.alerts[:-_KEPT_LINES], state.triggers[:-_KEPT_LINES]
        if lines or judge.next_hour != before:
            self._figures = None
        with judge.guard("clearing out old counts", judge_until // HOUR):
            self._tidy(judge_until, forget_before)
        return lines

    @contextmanager
    def changing(self) -> Iterator[State]:
        """For a command."""
        yield self._state
        self._figures = None

    def reset_reference(self, start: int, end: int) -> None:
        """Accept this period, which may reach into the future, as the new normal."""
        with self.changing() as state:
            state.judge.reset(state.new_period(self._model, start, end), self._model)

    def snapshot(self) -> bytes:
        return snapshot.dump(self._state)

    def _follow_up(self, step: Step) -> list[IncidentEvent | Trigger]:
        """All that builds on an hour's verdicts."""
        state, judge, triggers = self._state, self._state.judge, []
        with judge.guard("checking rules", step.now):
            check_rules(state, step)
        with judge.guard("choosing a remedy", step.now):
            triggers = state.advisor.update(judge)
        with judge.guard("keeping its own score", step.now):
            state.keep_score(step)
        closed = {event.id for event in judge.incidents.closed.values()}
        return [
            *self._take_events(),
            *(one for one in triggers if one.incident not in closed),
        ]

    def _take_events(self) -> list[IncidentEvent]:
        """A shift that ends is explained at once, while its rows are there."""
        state, judge = self._state, self._state.judge
        events = judge.incidents.take_events()
        for event in events:
            if event.status == "resolved" and event.kind in SHIFTS:
                with judge.guard("explaining an incident", judge.now // HOUR):
                    view, key = judge.view(state.counts, self._model), self._keys.get(event.id, "")
                    state.explanations[event.id] = explain_incident(view, judge, key, event)
        if events:
            self._keys = _keys_by_id(judge)
        return events

    def _follow_new_reference(self) -> None:
        judge, reference = self._state.judge, self._model.reference
        if reference.file and not self.is_new:
            raise BaserateError(
                f"models.{self.classifier.model_name}.reference.file is read only when a model's "
                "history begins. Change it back, and use `baserate reference reset`."
            )
        if judge.schedule.period is not None:
            period = Period.configured(self._model, (self._state.counts.start or 0) // HOUR)
            self.reset_reference(period.first * HOUR, period.end * HOUR)
            judge.replaced = None  # The configuration is undone by changing it back.

    def _expire_rows(self, now: int) -> None:
        state, model = self._state, self._model
        if now // DAY == state.counts.sample.expired_on:
            return
        # Whoever reads the results of files has the files.
        ids_from = 0 if self.finite else (now - model.labels.keep) // DAY * DAY
        state.counts.sample.expire(model, now, ids_from, state.judge.sampled_periods(model))
        if not self.finite:
            state.forget_cases(ids_from)
            told = {event.id for event in state.alerts}
            state.explanations = {id: one for id, one in state.explanations.items() if id in told}

    def _tidy(self, judge_until: int, forget_before: int) -> None:
        state, model = self._state, self._model
        counts, tallies = state.counts, state.counts.tallies
        clock = counts.clock(model)
        counts.sample.judged_hour = (state.judge.next_hour or 1) - 1
        if self._keep_detail or clock is None:
            return
        now = min(judge_until, clock)
        self._expire_rows(min(state.judge.now, clock))
        by_bucket = counts.buckets_from(model, now)
        if by_bucket > tallies.others_daily_before:
            mature_before = (
                state.judge.mature_before(counts, model, now) or now - model.labels.horizon
            )
            tallies.roll_up(min(by_bucket, mature_before // DAY * DAY - DAY), by_bucket)
            needed = [state.judge.needed_from(model), *state.claims.needed_from]
            counts.timeline.drop_before(min(*needed, forget_before // HOUR))
        final = min(
            forget_before - model.labels.keep, now - model.labels.horizon - model.detail, by_bucket
        )
        # A week at a time: a day's worth of work is mostly overhead.
        if final - state.archived_before >= 7 * DAY:
            final = min(final, self.figures.view.mature_before or final) // DAY * DAY
            state.archive += self.figures.daily_columns(0, final)
            state.archive = [
                part for part in state.archive if part["start"].max() >= now - model.history
            ]
            state.archived_before = max(final, state.archived_before)
            tallies.drop_before(final)
            counts.expire_unmatched(final)
            self._figures = None


def _keys_by_id(judge: Judge) -> dict[str, str]:
    return {event.id: key for key, event in judge.incidents.open.items()}

"""Works out explanations from a view of the counts and the sample."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, ratio
from baserate.config.kinds import Kind
from baserate.config.time import HOUR, parse_instant, to_datetime
from baserate.counts.views import View
from baserate.engine.baseline import Baseline, profile_of
from baserate.incidents.events import IncidentEvent
from baserate.quality.decomposition import decompose
from baserate.quality.nowcast import LabelNoise
from baserate.shift.judge import Judge
from baserate.slices import cases
from baserate.slices.conditions import Slice
from baserate.slices.explanation import Explanation, Period, TellingSlice
from baserate.slices.finding import confirmed_slices
from baserate.slices.harm import Harm
from baserate.slices.outcomes import changed_slices, segment_slice
from baserate.slices.standard import Standard
from baserate.slices.studies import Span, of_traffic

OF_TRAFFIC = (Kind.COVARIATE_SHIFT, Kind.NEW_CATEGORY, Kind.FEATURE_MISSING)
SHIFTS = (Kind.PRIOR_SHIFT, Kind.CONCEPT_SHIFT, *OF_TRAFFIC)
# With fewer errors of the kind that has grown, the examples are made up with the other kind.
_LEAST_EXAMPLES = 10


def explain_incident(view: View, judge: Judge, key: str, event: IncidentEvent) -> Explanation:
    """From its onset, or as far back as rows are kept, to its end or the latest decision's hour."""
    latest = (view.counts.latest_times[0] // HOUR + 1) * HOUR
    end = parse_instant(event.at) if event.status == "resolved" else latest
    span = parse_instant(event.onset), max(end, parse_instant(event.onset))
    segment = event.segment if event.segment in view.counts.vocabulary.segments.codes else "all"
    reference = judge.schedule.reference or (judge.replaced and judge.replaced.schedule.reference)
    if not reference:
        return Explanation(event.id, event.model, segment, _period(span), None)
    span = min(max(span[0], reference.sampled_from(view.model, judge.now)), span[1]), span[1]
    baseline = Baseline.of_reference(reference, segment)
    question = Question(view, event.model, span, segment, baseline, judge.detectors.outcomes.noise)
    if event.kind in OF_TRAFFIC:
        answer = question.of_traffic(
            event.features, lambda rows: judge.detectors.unusual(key, rows)
        )
    else:
        answer = question.of_outcomes(judge.detectors.pockets.slices_of(key))
    return replace(answer, incident=event.id)


@dataclass(frozen=True)
class Question:
    view: View
    model: str
    span: Span
    segment: str
    baseline: Baseline
    noise: LabelNoise

    def of_outcomes(self, pockets: list[Slice]) -> Explanation:
        """`pockets` have met their detector's test, and stand in while labels are too few for two
        halves."""
        view, costs, usual = self.view, self.view.model.costs, self.baseline.usual
        rows, slices = changed_slices(view, self.span, usual, self.segment)
        slices = slices or pockets
        inside = (slices[0] if slices else segment_slice(view, self.segment)).holds(rows.table)
        misses, false_alerts = cases.errors(rows.table, inside, costs)
        grown, other = misses, false_alerts
        if Harm.of(rows, inside, costs).excess < 0:
            grown, other = other, grown
        examples = grown + other[: max(_LEAST_EXAMPLES - len(grown), 0)]
        harms = (Harm.of(rows, one.holds(rows.table), costs) for one in slices)
        return self._answer(
            [_telling(one, **asdict(harm)) for one, harm in zip(slices, harms, strict=True)],
            examples,
            grown + other,
        )

    def of_traffic(
        self, features: list[str], unusual: Callable[[pa.Table], Floats | None]
    ) -> Explanation:
        """The slices of these features that have grown; or the rows that a detector picks out."""
        view, model = self.view, self.view.model
        now, before = (
            view.sampled_decisions(*one) for one in (self.span, self.baseline.usual.span)
        )
        slices, degree = [], unusual(now) if len(now) else None
        if degree is None:
            if len(now) and len(before):
                fields = (*features, *model.segment_fields) if features else ()
                slices = confirmed_slices(of_traffic(now, before), None, model, Standard(), fields)
            first = slices[0] if slices else segment_slice(view, self.segment)
            degree = first.holds(now).astype(np.float64)
        shown = cases.unusual(now, degree)
        telling = [
            _telling(
                one, traffic_share=_share(one, now), baseline_traffic_share=_share(one, before)
            )
            for one in slices
        ]
        return self._answer(telling, shown, shown)

    def _answer(
        self, slices: list[TellingSlice], examples: list[cases.Case], shown: list[cases.Case]
    ) -> Explanation:
        usual, before, breakdown = self.baseline.usual, self.baseline.profile, {}
        after = before and profile_of(
            self.view, self.span, self.segment, usual.delay, self.noise, usual.log_odds
        )
        if before and after:
            breakdown = decompose(before, after, usual.log_odds, self.view.model.costs)
        baseline = _period(usual.span) if usual.span[1] > HOUR else None
        ids = [case.id for case in examples]
        return Explanation(
            None,
            self.model,
            self.segment,
            _period(self.span),
            baseline,
            slices,
            breakdown,
            ids,
            shown,
        )


def _telling(one: Slice, **figures: Any) -> TellingSlice:
    rounded = {name: value and float(f"{value:.4g}") for name, value in figures.items()}
    return TellingSlice(one.as_json(), one.words, one.sql, **rounded)


def _share(one: Slice, table: pa.Table) -> float:
    weights = table["weight"].to_numpy()
    return float(ratio(np.dot(weights, one.holds(table)), weights.sum(), 0))


def _period(span: Span) -> Period:
    return Period(*map(to_datetime, span))

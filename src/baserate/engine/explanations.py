"""A classifier's explanations, on request."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from baserate.config.time import HOUR, parse_instant, to_datetime
from baserate.engine.baseline import Baseline
from baserate.engine.explaining import SHIFTS, Question, explain_incident
from baserate.engine.figures import Figures
from baserate.errors import BaserateError
from baserate.isolation import copied
from baserate.slices.explanation import Explanation
from baserate.slices.studies import Span

UNKNOWN = "{} is no open incident, and no shift that is remembered"


class Explainer:
    """Made under the evaluators' lock, at next to no cost; then it works while counting goes on."""

    def __init__(self, figures: Figures) -> None:
        self._name, self._state = figures.classifier.name, copied(figures.state)
        self._view = replace(figures.view, counts=self._state.counts)

    def knows(self, id: str) -> bool:
        return id in self._state.explanations or any(
            event.id == id for event in self._state.judge.incidents.shown.values()
        )

    def incident(self, id: str) -> Explanation:
        """Of one that it `knows`: an open one as it stands, and a past shift as it ended."""
        for key, event in self._state.judge.incidents.shown.items():
            if event.id == id:
                return explain_incident(self._view, self._state.judge, key, event)
        return self._state.explanations[id]

    def shifts(self) -> list[Explanation]:
        shown = self._state.judge.incidents.shown.values()
        ids = [*self._state.explanations, *(event.id for event in shown if event.kind in SHIFTS)]
        return [self.incident(id) for id in dict.fromkeys(ids)]

    def period(
        self,
        segment: str = "all",
        start: int | None = None,
        end: int | None = None,
        baseline_start: int | None = None,
        baseline_end: int | None = None,
    ) -> Explanation:
        """By default, all since the baseline, which by default is the reference."""
        view, judge = self._view, self._state.judge
        noise, reference = judge.detectors.outcomes.noise, judge.schedule.reference
        if segment not in view.counts.vocabulary.segments.codes:
            raise BaserateError(f"{self._name} has no segment {segment!r}")
        if baseline_start is not None:
            if (until := baseline_end or start) is None:
                raise BaserateError("give the baseline's end, or the period's start")
            self._require_rows((baseline_start, until), "baseline")
            against = Baseline.of_period(view, (baseline_start, until), segment, noise)
        elif baseline_end is not None:
            raise BaserateError("give the baseline's start too")
        elif reference:
            against = Baseline.of_reference(reference, segment)
        else:
            raise BaserateError(f"{self._name} has no reference yet; give a baseline period")
        first = max(against.usual.span[1], view.counts.start or 0) if start is None else start
        span = first, end or (view.counts.latest_times[0] // HOUR + 1) * HOUR
        self._require_rows(span, "period")
        return Question(view, self._name, span, segment, against, noise).of_outcomes([])

    def _require_rows(self, span: Span, what: str) -> None:
        if not self._view.model.is_sampled:
            raise BaserateError(f"{self._name} keeps no `sample`, which an explanation needs")
        if not len(self._view.sampled_decisions(*span)):
            start, end = (f"{to_datetime(time):%Y-%m-%d %H:%M}" for time in span)
            raise BaserateError(
                f"{self._name} has no sampled decisions in the {what} from {start} to {end}; "
                "they are kept for `sample.keep`, and for the reference"
            )


@dataclass(frozen=True)
class Asked:
    """An incident or a period, as a user writes it."""

    incident: str | None = None
    model: str | None = None
    segment: str = "all"
    start: str | datetime | None = None
    end: str | datetime | None = None
    baseline_start: str | datetime | None = None
    baseline_end: str | datetime | None = None

    def __post_init__(self) -> None:
        if self.incident and (any(self._times) or self.segment != "all"):
            raise BaserateError("an incident has its own period and segment; give it, or those")

    def answer(self, classifiers: Mapping[str, Figures]) -> Explanation:
        chosen = {
            name: one
            for name, one in classifiers.items()
            if self.model in (None, name, one.classifier.model_name)
        }
        if self.incident:
            explainers = (
                one for one in map(Explainer, chosen.values()) if one.knows(self.incident)
            )
            if explainer := next(explainers, None):
                return explainer.incident(self.incident)
            raise BaserateError(UNKNOWN.format(self.incident))
        if len(chosen) != 1:
            raise BaserateError(f"give a model, one of {', '.join(classifiers)}")
        try:
            times = [None if one is None else parse_instant(one) for one in self._times]
        except ValueError as error:
            raise BaserateError(f"cannot read the period: {error}") from None
        return Explainer(*chosen.values()).period(self.segment, *times)

    @property
    def _times(self) -> tuple[str | datetime | None, ...]:
        return self.start, self.end, self.baseline_start, self.baseline_end

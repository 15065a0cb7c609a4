"""A classifier's explanations, on request."""

from dataclasses import replace

from baserate.config.time import DAY, to_datetime
from baserate.engine.baseline import Baseline
from baserate.engine.explaining import SHIFTS, Question, explain_incident
from baserate.engine.figures import Figures
from baserate.errors import BaserateError
from baserate.isolation import copied
from baserate.slices.explanation import Explanation
from baserate.slices.studies import Span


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
        """An open one as it stands; a shift that is over, as it stood then."""
        for key, event in self._state.judge.incidents.shown.items():
            if event.id == id:
                return explain_incident(self._view, self._state.judge, key, event)
        if id not in self._state.explanations:
            raise BaserateError(f"{id} is no open incident, and no shift that is remembered")
        return self._state.explanations[id]

    def shifts(self) -> list[Explanation]:
        shown = self._state.judge.incidents.shown.values()
        ids = [*self._state.explanations, *(event.id for event in shown if event.kind in SHIFTS)]
        return [self.incident(id) for id in dict.fromkeys(ids)]

    def period(
        self,
        start: int | None = None,
        end: int | None = None,
        baseline: Span | None = None,
        segment: str = "all",
    ) -> Explanation:
        """By default, all since the baseline, which by default is the reference."""
        view, judge = self._view, self._state.judge
        noise, reference = judge.detectors.outcomes.noise, judge.schedule.reference
        if segment not in view.counts.vocabulary.segments.codes:
            raise BaserateError(f"{self._name} has no segment {segment!r}")
        if baseline:
            self._require_rows(baseline, "baseline")
            against = Baseline.of_period(view, baseline, segment, noise)
        elif reference:
            against = Baseline.of_reference(reference, segment)
        else:
            raise BaserateError(f"{self._name} has no reference yet; give a baseline period")
        first = max(against.usual.span[1], view.counts.start or 0) if start is None else start
        span = first, min(end or view.clock + 1, view.counts.latest_times[0] // DAY * DAY + DAY)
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

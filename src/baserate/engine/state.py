"""Everything that an evaluator remembers, and the settings on which it depends."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from baserate.config import Classifier, Model
from baserate.config.time import DAY, HOUR, WEEK, format_duration, to_datetime
from baserate.counts.counts import Counts
from baserate.counts.sample import Sample
from baserate.counts.tallies import END_OF_TIME, Tallies
from baserate.counts.timeline import HOURLY
from baserate.counts.views import View
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.incidents.log import CommandLog
from baserate.incidents.registry import Incidents
from baserate.quality.amounts import fit_amounts
from baserate.quality.nowcast import Nowcast, by_segment_and_version, fit_nowcast
from baserate.quality.record import EstimateRecord
from baserate.remedy.advisor import Advisor
from baserate.remedy.trigger import Trigger
from baserate.shift.interface import Step
from baserate.shift.judge import Judge
from baserate.shift.outcomes.claims import ClaimRecord
from baserate.shift.rules.user_rules import UserRules
from baserate.shift.schedule import Period
from baserate.slices.explanation import Explanation

Columns = dict[str, NDArray[Any]]
_MONDAY = 4 * DAY


@dataclass
class State:
    counted_under: dict[str, str]
    reference_setting: str
    counts: Counts
    judge: Judge
    advisor: Advisor = field(default_factory=Advisor)
    rules: UserRules = field(default_factory=UserRules)
    rules_nowcast: tuple[int, Nowcast] | None = None  # With the hour of its fit.
    estimates: EstimateRecord = field(default_factory=EstimateRecord)
    claims: ClaimRecord = field(default_factory=ClaimRecord)
    # The final daily rows of days whose tables are dropped, and the midnight that ends them.
    archive: list[Columns] = field(default_factory=list)
    archived_before: int = 0
    alerts: list[IncidentEvent] = field(default_factory=list)
    triggers: list[Trigger] = field(default_factory=list)
    commands: CommandLog = field(default_factory=CommandLog)
    # Of the shifts that are over, by incident: their rows will not last.
    explanations: dict[str, Explanation] = field(default_factory=dict)

    @classmethod
    def new(cls, classifier: Classifier) -> "State":
        model = classifier.model
        counts = Counts(Tallies(model.bucket))
        return cls(
            _counted_under(model),
            model.reference.model_dump_json(),
            counts,
            Judge(Incidents(classifier.name)),
        )

    def adopt(self, classifier: Classifier) -> None:
        """Go on under this configuration, unless it would make the stored counts wrong."""
        settings = _counted_under(classifier.model)
        self.counted_under.setdefault("monitored_share", "1.0")  # Format 1 counted every id.
        if self._alerts_alike(classifier.model):
            self.counted_under["alert_actions"] = settings["alert_actions"]
        for key, stored in self.counted_under.items():
            if settings.get(key, stored) != stored:
                raise BaserateError(
                    f"models.{classifier.model_name}.{key} was {stored} when the history was "
                    f"counted, and is {settings[key]} now, which would make those counts wrong. "
                    "Change it back, or start afresh under another model name or data folder."
                )
        self.counted_under |= settings
        if not classifier.model.is_sampled:
            self.counts.sample = Sample()
            self.forget_cases(self.judge.now + DAY)
        latest = self.counts.latest_decisions.time() or 0
        self.counts.timeline.follow(classifier.model, latest // HOUR + 1)

    def new_period(self, model: Model, start: int, end: int) -> Period:
        """For a reference, if it can be had."""
        earliest = max(self.judge.needed_from(model) * HOUR, 0)
        if start < earliest:
            raise BaserateError(
                f"a reference cannot begin before {to_datetime(earliest):%Y-%m-%d %H:%M} UTC: "
                f"hourly counts are kept for `detail` ({format_duration(model.detail)}) "
                "past the horizon"
            )
        if end - start < DAY:
            raise BaserateError("a reference must be at least a day long")
        start = max(start, self.counts.start or 0)
        return Period(start // HOUR, max(end, start + DAY) // HOUR)

    def forget_cases(self, before: int) -> None:
        time = to_datetime(max(before, 0))
        self.explanations = {
            id: one.without_cases_before(time) for id, one in self.explanations.items()
        }

    def nowcast(self, view: View) -> Nowcast:
        """For every segment and version, as the record of past estimates corrects it."""
        nowcast = self.estimates.correct(
            by_segment_and_version(view, self._plain_nowcast(view)),
            self.judge.detectors.outcomes.volatility,
        )
        return replace(nowcast, amounts=fit_amounts(view))

    def keep_score(self, step: Step) -> None:
        if reference := step.span.reference:
            for event in self.judge.incidents.unsent:
                self.claims.note(event, reference, self.judge.detectors.pockets.announced)
        self.claims.mark(step.view)
        self.estimates.mark(step.view)
        # Until a week has matured, estimates are of another and rougher sort than later ones.
        ends_a_week = (step.view.clock + 1 - _MONDAY) % WEEK == 0
        if ends_a_week and step.view.mature_before >= (self.counts.start or 0) + WEEK:
            self.estimates.note(
                step.view, self._plain_nowcast(step.view), self.judge.detectors.outcomes.volatility
            )

    def _plain_nowcast(self, view: View) -> Nowcast:
        reference, noise = self.judge.schedule.reference, self.judge.detectors.outcomes.noise
        return fit_nowcast(view, noise, reference.for_estimates if reference else None)

    def _alerts_alike(self, model: Model) -> bool:
        """Whether every action that was taken still alerts, or not, as it did."""
        keys = self.counts.timeline.volumes.between(HOURLY, 0, END_OF_TIME).keys
        names = self.counts.vocabulary.actions.names
        taken = {names[code] for code in np.unique(HOURLY.unpack(keys, "action"))}
        changed = set(json.loads(self.counted_under["alert_actions"])) ^ set(model.alert_actions)
        return taken.isdisjoint(changed) and not self.counts.waiting


def _counted_under(model: Model) -> dict[str, str]:
    return {
        "alert_actions": json.dumps(sorted(model.alert_actions)),
        "bucket": f"{model.bucket // 60_000_000}m",
        "monitored_share": str(model.monitored_share),
        "score": model.score.model_dump_json(exclude_defaults=True),
        **(
            {"raw_score": raw.model_dump_json(exclude_defaults=True)}
            if (raw := model.raw_score)
            else {}
        ),
        **{f"features.{name}": kind for name, kind in model.features.items()},
    }

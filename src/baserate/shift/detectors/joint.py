"""Features whose own distributions hold while their relations break, as after a wrong join."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, Mask
from baserate.config import Model
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.events.rows import FEATURE, SEGMENT
from baserate.incidents.registry import Verdict
from baserate.incidents.wording import percent
from baserate.shift.detectors.feature_review import ACCEPT, DRIFT, listed
from baserate.shift.interface import Explained, Step
from baserate.shift.sampled import Change, Look, SampledDetector, Suspects, Watch
from baserate.shift.signals.lessons import Lessons
from baserate.shift.signals.losses import Losses
from baserate.shift.signals.relations import Relations
from baserate.shift.stats.daily import DailyTest, Sums, Windows

KEY = "joint"
# A field that goes with the score pages once it has surely lost this share of its relations.
_PAGE_LOSS = 0.3
# A partner that fits this nearly as well cannot be cleared.
_AS_LIKELY = 0.98
# Each takes a search of its own.
_MOST_NAMED = 10


@dataclass(eq=False)
class JointDetector(SampledDetector[Relations]):
    def keys(self, model: Model) -> list[str]:
        return [KEY] if model.counted_features else []

    def learn(self, key: str, model: Model, lessons: Lessons) -> Relations:
        columns = {name: FEATURE + name for name in model.counted_features}
        columns |= {name: SEGMENT + name for name in model.segment_fields if name not in columns}
        return Relations.learn(list(columns.values()), lessons)

    def sums(self, norm: Relations, rows: pa.Table) -> Sums | None:
        if "degraded" in rows.column_names:  # They have an incident of their own.
            rows = rows.filter(rows["degraded"].is_null())
        return norm.pairs.sums(rows) if len(rows) and len(norm.usual) else None

    def test(self, norm: Relations, windows: Windows, look: Look) -> DailyTest:
        return _losses(norm, windows, look).test(self._explained(norm, look))

    def search(self, watch: Watch[Relations], test: DailyTest, look: Look) -> Suspects | None:
        """Each guilty field's pairs are set aside, which clears its partners."""
        assert watch.norm
        losses, guilty = _losses(watch.norm, test.windows, look), list[int]()
        left_out, alarms = self._explained(watch.norm, look), test.alarms
        while alarms.any() and len(guilty) < _MOST_NAMED:
            # The score may be to blame without an alarm, as after a retraining that was not logged.
            likeliest = int((losses.blame(left_out) * [*alarms[:-1], True]).argmax())
            guilty += [likeliest] if alarms[likeliest] else []
            # A model that is served a broken feature loses its link with that one's partners too.
            left_out[[likeliest, -1]] = True
            alarms = losses.test(left_out).alarms
        return Suspects(guilty, test.before_onset(guilty[0])) if guilty else None

    def verdict(
        self,
        key: str,
        norm: Relations,
        change: Change,
        suspects: Suspects,
        windows: Windows,
        look: Look,
    ) -> Verdict:
        losses = _losses(norm, windows, look)
        return _verdict(losses, self._explained(norm, look), change, suspects.signals)

    def plainness(self, norm: Relations, signal: int, rows: pa.Table) -> Floats:
        own = norm.pairs.only(norm.pairs.touches[:, signal])
        return np.asarray(-own.values(rows).sum(axis=0), np.float64)

    def explain(self, step: Step, explained: Explained) -> Explained:
        """A broken feature's link with the labels is no news of the model."""
        named = step.open[KEY].features if KEY in step.open else []
        reshaped = [(name, step.now + 1) for name in named]
        return replace(explained, reshaped=(*explained.reshaped, *reshaped))

    def _explained(self, norm: Relations, look: Look) -> Mask:
        """By field: it has an incident of its own, or is no longer watched."""
        step, model = look.step, look.step.view.model
        named = {name for name, until in look.explained.reshaped if until > step.now}
        for key, event in step.open.items():
            if key.startswith("feature/") and key != DRIFT:
                named.update(event.features)
        watched = {*model.counted_features, *model.segment_fields} - named
        assert step.span.reference
        is_retrained = "model_version" in step.span.reference.routine_versions
        is_new = max(look.explained.rollouts, default=0) > self.watches[KEY].period[0]
        features = [one.name not in watched for one in norm.pairs.fields[:-1]]
        return np.array([*features, is_retrained or is_new])


def _losses(norm: Relations, windows: Windows, look: Look) -> Losses:
    drifting = notice.features if (notice := look.step.open.get(DRIFT)) else []
    names = [one.name for one in norm.pairs.fields]
    return Losses(norm, windows, look.chance, np.isin(names, drifting))


def _verdict(losses: Losses, left_out: Mask, change: Change, guilty: list[int]) -> Verdict:
    pairs, lead = losses.relations.pairs, change.signal
    names, score = np.array([one.name for one in pairs.fields]), len(pairs.fields) - 1
    window, blame = losses.windows.starts.tolist().index(change.onset), losses.blame(left_out)
    partners = losses.partners(lead, window, left_out)
    rivals = [one for one in partners if one != score and blame[one] >= _AS_LIKELY * blame[lead]]
    subject, named, also = f"The feature {names[lead]}", guilty, ""
    if lead == score:
        subject, named = "The score", partners
    elif table := losses.cut_off(lead, window, left_out):
        named, also = [*table, lead], f"; the fault likelier lies in {listed(list(names[table]))}"
    elif rivals:
        named, also = [*guilty, *rivals], f"; the fault may as well lie in {names[rivals[0]]}"
    elif guilty[1:]:
        also = f"; so it is with {listed(list(names[guilty[1:]]))}"
    in_scores = bool(pairs.touches[pairs.touches[:, score]][:, guilty].any())
    return Verdict(
        key=KEY,
        kind=Kind.COVARIATE_SHIFT,
        segment="all",
        severity="page" if in_scores and change.size.low >= _PAGE_LOSS else "notice",
        onset=change.onset * HOUR,
        summary=f"{subject} looks as it did, but has lost {change.size.words(percent)} of its "
        f"relation with {listed(list(names[partners])) or 'the other fields'}{also}.",
        impact="It goes with the score, so decisions may rest on wrong values."
        if in_scores
        else "It hardly goes with the score; labels will show any effect on accuracy.",
        advice=(
            "Check for a new model that logs no model_version, or scores logged under wrong ids."
            if lead == score
            else "Check whether it is joined on the wrong key, or read from a stale table."
        )
        + f" {ACCEPT}",
        features=list(dict.fromkeys(names[named].tolist())),
        evidence=change.size.evidence("effect"),
    )

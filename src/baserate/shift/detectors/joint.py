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
from baserate.shift.signals.relations import MIN_LOSS, Losses, Relations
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
        columns = {name: SEGMENT + name for name in model.segment_fields}
        columns = {name: FEATURE + name for name in model.counted_features} | {
            name: column for name, column in columns.items() if name not in model.features
        }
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
    relations, lead = losses.relations, change.signal
    pairs, window = relations.pairs, losses.windows.starts.tolist().index(change.onset)
    names, score = [one.name for one in pairs.fields], len(pairs.fields) - 1
    lost = losses.by_pair[window] * losses.usable(left_out)[window] * pairs.touches[:, lead]
    broken = [one for one in np.argsort(-lost) if lost[one] > MIN_LOSS / 2 * relations.usual[one]]
    partners = [int(pairs.ends[one].sum()) - lead for one in broken]
    blame = losses.blame(left_out)
    rivals = [
        one
        for one in partners
        if score not in (one, lead) and blame[one] >= _AS_LIKELY * blame[lead]
    ]
    named = partners if lead == score else list(dict.fromkeys([*guilty, *rivals]))
    subject = "The score" if lead == score else f"The feature {names[lead]}"
    others = [names[one] for one in guilty[1:]]
    summary = (
        f"{subject} looks as it did, but has lost {change.size.words(percent)} of its relation "
        f"with {listed([names[one] for one in partners])}"
    )
    summary += f"; the fault may as well lie in {names[rivals[0]]}" if rivals else ""
    summary += f"; {listed(others)} lost theirs too" if others else ""
    in_scores = bool(pairs.touches[pairs.touches[:, score]][:, guilty].any())
    return Verdict(
        key=KEY,
        kind=Kind.COVARIATE_SHIFT,
        segment="all",
        severity="page" if in_scores and change.size.low >= _PAGE_LOSS else "notice",
        onset=change.onset * HOUR,
        summary=f"{summary}.",
        impact="It goes with the score, so decisions may rest on wrong values."
        if in_scores
        else "It hardly goes with the score; labels will show any effect on accuracy.",
        advice=(
            "Check for a new model that logs no model_version, or scores logged under wrong ids."
            if lead == score
            else "Check whether it is joined on the wrong key, or read from a stale table."
        )
        + f" {ACCEPT}",
        features=[names[one] for one in named],
        evidence=change.size.evidence("effect"),
    )

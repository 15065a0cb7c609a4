"""Segments and features that the reference lacks learn on a period of their own, and join it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from baserate.config.time import HOUR
from baserate.counts.rows import DECIDED
from baserate.counts.views import View
from baserate.quality.nowcast import LabelNoise
from baserate.shift.reference import Reference, fit_segments
from baserate.shift.signals.categories import mixed_fields
from baserate.shift.signals.feature_reference import FeatureReference
from baserate.shift.signals.features import NO_SCALE
from baserate.shift.stats.grafting import Graft
from baserate.shift.stats.segments import MAX_JUDGED_SEGMENTS, TestedSegments


def late_subjects(view: View, reference: Reference, since: int) -> list[str]:
    """The features and segment fields that were counted by that hour, but are not learned."""
    timeline = view.counts.timeline
    learned = reference.features.signals.learned if reference.features else {}
    features = [
        one.name
        for one in timeline.features
        if timeline.counted_from[one.name] <= since
        and learned.get(one.name, NO_SCALE) < one.at(since).rescaled_at
    ]
    return [*features, *(name for name in mixed_fields(view) if name not in learned)]


def late_segments(view: View, reference: Reference, hours: range) -> list[int]:
    """The codes of those with enough decisions in these hours, as far as there is room."""
    shares = _segment_shares(view, hours)
    late = [code for code in shares if reference.segments.positions[code] < 0]
    return late[: max(MAX_JUDGED_SEGMENTS - len(reference.segments), 0)]


@dataclass(frozen=True)
class Late:
    """A fit on later hours, of which the reference takes some segments and subjects."""

    reference: Reference
    graft: Graft
    subjects: list[str]

    @classmethod
    def fit(
        cls,
        view: View,
        earlier: Reference,
        hours: range,
        noise: LabelNoise,
        codes: list[int],
        subjects: list[str],
    ) -> Self | None:
        """None: insufficient data."""
        if not (shares := _segment_shares(view, hours)):
            return None
        own = {code: shares[code] for code in codes if code in shares}
        segments = earlier.segments.including(own, view.counts.vocabulary.segments)
        kept = np.flatnonzero(~np.isin(earlier.segments.codes, list(own)))
        graft = Graft((kept, segments.positions[earlier.segments.codes[kept]]))
        subjects = subjects + late_subjects(view, earlier, (hours.start + hours.stop) // 2)
        return cls(fit_segments(view, segments, hours, noise, earlier), graft, subjects)

    def joined_to(self, earlier: Reference) -> Reference:
        own, graft = self.reference, self.graft
        features = own.features and _features(earlier.features, own.features, graft, self.subjects)
        return replace(
            earlier,
            segments=own.segments,
            log_odds=graft.by_first_axis(earlier.log_odds, own.log_odds),
            usual=graft.by_first_axis(earlier.usual, own.usual),
            scores=graft.by_first_axis(earlier.scores, own.scores),
            score_baseline=graft(earlier.score_baseline, own.score_baseline),
            features=features,
        )


def _segment_shares(view: View, hours: range) -> dict[int, float]:
    """By code, for the segments with enough decisions; the largest first."""
    cells = view.cells(hours.start * HOUR, hours.stop * HOUR)
    seen = TestedSegments.of(cells.where(cells.outcome == DECIDED), view.counts.vocabulary.segments)
    order = np.lexsort((np.array(seen.names), -seen.shares))
    return dict(zip(seen.codes[order].tolist(), seen.shares[order].tolist(), strict=True))


def _features(
    old: FeatureReference | None, new: FeatureReference, graft: Graft, subjects: list[str]
) -> FeatureReference:
    """Labels are set against the old features alone, whose link with them the reference knows."""
    if old is None:
        return replace(new, crossed=[], crossing=None)
    stays = old.signals.learned.keys() - set(subjects)
    kept = np.flatnonzero([name in stays for name in old.signals.subjects])
    places = np.array([new.signals.columns[old.signals.channels[one]] for one in kept], np.int64)
    graft = replace(graft, signals=(kept, places))
    histograms = new.signals.histograms.copy()
    counted = list(dict.fromkeys(old.signals.subjects))[: len(old.signals.histograms)]
    rows = np.flatnonzero([name in stays for name in counted])
    histograms[rows] = old.signals.histograms[rows]
    signals = replace(
        new.signals,
        histograms=histograms,
        mean=graft(old.signals.mean, new.signals.mean),
        deviation=graft(old.signals.deviation, new.signals.deviation),
    )
    return replace(
        old,
        signals=signals,
        baseline=graft(old.baseline, new.baseline),
        score_link=graft(old.score_link, new.score_link),
        outcome_link=graft(old.outcome_link, new.outcome_link),
        by_prior=graft(old.by_prior, new.by_prior),
    )

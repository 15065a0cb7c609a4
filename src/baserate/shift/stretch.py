"""Every signal of a run of hours under one reference, prepared once and read hour by hour."""

from dataclasses import replace

import numpy as np

from baserate.arrays import Floats, Ints
from baserate.counts.bins import CELL_LOG_ODDS
from baserate.counts.views import View
from baserate.shift.evidence import LONGEST, WINDOWS, Reading
from baserate.shift.panel import Panel
from baserate.shift.reference import Reference
from baserate.shift.residuals import EVERY_SEGMENT
from baserate.shift.score_signals import ScoreSignal, prior_change


class Stretch:
    """After a rollout, the model `may_be_calibrated` where the reference's was not."""

    def __init__(
        self, view: View, reference: Reference, hours: range, may_be_calibrated: bool
    ) -> None:
        timeline, scope = view.counts.timeline, reference.scope
        first, end = max(hours.start + 1 - LONGEST, reference.first), hours.stop
        self.reference, self._may_be_calibrated = reference, may_be_calibrated
        # Features whose link with the labels is not to be read for now.
        self.muted: set[str] = set()
        self._latest_scores: tuple[int, Reading] | None = None

        series = reference.scores.series(timeline, scope, view.alerting, first, end)
        prior = prior_change(series, reference.score_norm)[..., None]
        by_prior = series.counts * prior * reference.scores.by_prior
        self._scores = Panel(replace(series, by_prior=by_prior), reference.score_norm)
        self._features = None
        if features := reference.features:
            series = features.signals.series(timeline, scope, first, end)
            rate = reference.scores.positive_rate[:, None]
            change = (prior * rate * (1 - rate))[:, : series.sums.shape[1]]
            by_prior = series.counts * change * features.by_prior
            self._features = Panel(replace(series, by_prior=by_prior), features.norm)
        self._residuals = reference.residuals(view, first, end, end - 1)

    def scores(self, now: int, lengths: Ints) -> Reading:
        """Columns are `ScoreSignal`s."""
        if lengths is not WINDOWS:
            return self._scores.read(now, lengths)
        if self._latest_scores is None or self._latest_scores[0] != now:
            self._latest_scores = now, self._scores.read(now, lengths)
        return self._latest_scores[1]

    def prior(self, now: int, lengths: Ints) -> Reading:
        return self.scores(now, lengths)[..., ScoreSignal.PRIOR : ScoreSignal.PRIOR + 1]

    def features(self, now: int, lengths: Ints) -> Reading:
        """Columns are the reference's feature channels."""
        assert self._features
        return self._features.read(now, lengths)

    def labels(
        self, now: int, lengths: Ints, place: int = EVERY_SEGMENT, offset: float = 0.0
    ) -> Reading:
        """Columns are `LabelSignal`s, then the crossed channels; `offset` moves the log odds."""
        reference = self.reference
        reading = self._labels(
            now, lengths, reference.log_odds + offset, place, not reference.from_file
        )
        if self._may_be_calibrated:
            as_scored = np.broadcast_to(CELL_LOG_ODDS, reference.log_odds.shape)
            reading = reading.or_nearer(
                self._labels(now, lengths, as_scored + offset, place, False)
            )
        return reading

    def _labels(
        self, now: int, lengths: Ints, log_odds: Floats, place: int, baseline: bool
    ) -> Reading:
        moments = self._residuals.windows(now, lengths, log_odds, place)
        parts = [self.reference.label_null.read(moments.score_evidence(), lengths, baseline)]
        if (features := self.reference.features) and features.label_null:
            evidence = moments.feature_evidence(features.crossing)
            reading = features.label_null.read(evidence, lengths, baseline)
            muted = np.array([channel.feature in self.muted for channel in features.crossed], bool)
            parts.append(reading.without(muted) if self.muted else reading)
        return Reading.side_by_side(parts)

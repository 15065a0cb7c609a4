"""Chooses a calibrator by how it does on later decisions, which its fit never saw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from baserate.arrays import Floats
from baserate.calibrator import Calibrator
from baserate.config.score import Score
from baserate.quality.outcomes import Outcomes
from baserate.remedy.candidates import Candidate, fit_candidates, log_odds

__all__ = ["Recalibration", "Trial", "choose_calibrator", "fit_candidates", "try_candidates"]

# A smaller share of the log loss is not worth a deployment, or a more complex calibrator.
MATERIAL_SAVING = 0.01
# One-sided 1%, as four candidates are tried.
CREDIBLE_ERRORS = 2.33
# Each group holds about a tenth of the positives, so rare events are resolved.
ERROR_GROUPS = 10


@dataclass(frozen=True)
class Trial:
    """How one set of probabilities did on the later window."""

    probabilities: Floats
    log_loss: float
    calibration_error: float


@dataclass(frozen=True)
class Recalibration:
    """`*_before` are None for scores that are not probabilities."""

    calibrator: dict[str, Any]  # As the contract has it: method, parameters, `x` and `y`.
    log_loss_before: float | None
    log_loss_after: float
    calibration_error_before: float | None
    calibration_error_after: float
    log_loss_saved: float  # As a share; of the base rate's, for scores that are not probabilities.
    standard_errors: float  # How far the saving stands from none.
    # For a calibrator of `raw_score`: logged scores, and the raw scores that gave them.
    raw_of_logged: tuple[Floats, Floats] | None = None

    @property
    def method(self) -> str:
        return str(self.calibrator["method"])

    @property
    def evidence(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if isinstance(value, float)}

    def carry_threshold(self, logged: float) -> float:
        """The threshold on new scores that alerts on what `logged` did on the old ones."""
        given = float(np.interp(logged, *self.raw_of_logged)) if self.raw_of_logged else logged
        return Calibrator(self.calibrator["x"], self.calibrator["y"])(given)


def choose_calibrator(
    earlier: Outcomes,
    later: Outcomes,
    score: Score,
    raw_score: Score | None = None,
    *,
    material_saving: float = MATERIAL_SAVING,
    credible_errors: float = CREDIBLE_ERRORS,
) -> Recalibration | None:
    """The simplest calibrator that gains credibly and materially, unless another so beats it.

    With `raw_score` it is one of those scores, and has to beat the calibrator that is serving.
    """
    trials = try_candidates(earlier, later, raw_score)
    if not trials:
        return None
    before = best = try_unchanged(earlier, later, score)
    chosen, raw_of_logged = None, None
    if raw_score and later.raw and (served := later.raw.served) is not None:
        later = later.raw
        base_rate = np.full(len(served), before.probabilities[0])
        before = best = replace(before, probabilities=served if score.is_probability else base_rate)
        rising = np.maximum.accumulate(served)
        raw_of_logged = score.from_unit(rising), raw_score.from_unit(later.score)
    for candidate, trial in trials:
        material = trial.log_loss <= best.log_loss * (1 - material_saving)
        if material and _standard_errors(later, best, trial) >= credible_errors:
            chosen, best = candidate, trial
    if chosen is None:
        return None
    return Recalibration(
        calibrator=chosen.to_json(raw_score or score)
        | {"input": "raw_score" if raw_score else "score"},
        log_loss_before=before.log_loss if score.is_probability else None,
        log_loss_after=best.log_loss,
        calibration_error_before=before.calibration_error if score.is_probability else None,
        calibration_error_after=best.calibration_error,
        log_loss_saved=1 - best.log_loss / before.log_loss,
        standard_errors=_standard_errors(later, before, best),
        raw_of_logged=raw_of_logged,
    )


def try_candidates(
    earlier: Outcomes, later: Outcomes, raw_score: Score | None = None
) -> list[tuple[Candidate, Trial]]:
    if raw_score:
        # One of `score` is no stand-in, as serving code would apply it to the raw score.
        return try_candidates(earlier.raw, later.raw) if earlier.raw and later.raw else []
    if _decisions(later) <= 0:
        return []
    return [(one, judge(later, one.predict(later.score))) for one in fit_candidates(earlier)]


def try_unchanged(earlier: Outcomes, later: Outcomes, score: Score) -> Trial:
    """What a calibrator must beat: the scores or, if they are no probabilities, the base rate."""
    if score.is_probability:
        return judge(later, later.score)
    return judge(later, np.full(len(later.score), earlier.positives.sum() / _decisions(earlier)))


def judge(outcomes: Outcomes, probabilities: Floats) -> Trial:
    """The log loss and calibration error of giving each score bin this probability."""
    positives, negatives = outcomes.positives, outcomes.negatives
    odds = log_odds(probabilities)
    loss = positives @ np.logaddexp(0, -odds) + negatives @ np.logaddexp(0, odds)
    positives_below = np.cumsum(positives) - positives
    group = (ERROR_GROUPS * positives_below / (positives.sum() or 1)).astype(int)
    excess = positives - (positives + negatives) * probabilities
    error = np.abs(np.bincount(np.minimum(group, ERROR_GROUPS - 1), excess)).sum()
    decisions = _decisions(outcomes)
    return Trial(probabilities, float(loss / decisions), float(error / decisions))


def _standard_errors(outcomes: Outcomes, incumbent: Trial, challenger: Trial) -> float:
    """How credibly the challenger has the lower log loss, decision by decision."""
    positives, negatives = outcomes.positives, outcomes.negatives
    stake = (log_odds(challenger.probabilities) - log_odds(incumbent.probabilities)) ** 2
    # Were the two equally good, the truth would lie between them. The labels' own spread alone
    # would call any window that happens to lack positives decisive.
    between = (challenger.probabilities + incumbent.probabilities) / 2
    expected = stake @ ((positives + negatives) * between * (1 - between))
    observed = stake @ (positives * (1 - between) ** 2 + negatives * between**2)
    variance = max(expected, observed)
    saved = (incumbent.log_loss - challenger.log_loss) * _decisions(outcomes)
    return float(saved * np.sqrt(outcomes.known_share / variance)) if variance else 0.0


def _decisions(outcomes: Outcomes) -> float:
    return float(outcomes.positives.sum() + outcomes.negatives.sum())

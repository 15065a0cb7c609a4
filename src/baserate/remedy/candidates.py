"""The calibrators worth trying, each fitted to outcomes by score."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from baserate.arrays import Floats, expit, logit
from baserate.config.score import Score
from baserate.quality.outcomes import Outcomes

Method = Literal["prior", "temperature", "platt", "isotonic"]

# A certain score that turns out wrong costs a finite log loss.
SCORE_MARGIN = 1e-9
# Points this close in log odds keep linear interpolation within 0.5% of the curve for slopes
# up to 2, however rare the positives.
GRID_LOG_ODDS = np.arange(-16, 16.1, 0.125)
# Keeps a fit finite when scores separate the classes, and weighs far less than one label.
PULL_TO_UNCHANGED = 1e-3
# Isotonic steps are flat. This much of the score keeps its order, so thresholds carry over.
TIE_BREAK = 1e-6
# No run of negatives proves a probability of 0, so each end gets half a contrary label.
CONTRARY_LABEL = 0.5


def log_odds(probability: Floats) -> Floats:
    return logit(np.clip(probability, SCORE_MARGIN, 1 - SCORE_MARGIN))


@dataclass(frozen=True)
class Candidate:
    """A rising map from the engine's 0-1 scores to probabilities, linear between its points."""

    method: Method
    scores: Floats
    probabilities: Floats
    parameters: dict[str, float] = field(default_factory=dict)

    def predict(self, scores: Floats) -> Floats:
        return np.interp(scores, self.scores, self.probabilities)

    def to_json(self, score: Score) -> dict[str, Any]:
        """The contract's calibrator, whose `x` is the score as logged."""
        logged, first = np.unique(score.from_unit(self.scores), return_index=True)
        points = {"x": logged.tolist(), "y": self.probabilities[first].tolist()}
        return {"method": self.method, **self.parameters, **points}


_GRID = np.concatenate([[0], expit(GRID_LOG_ODDS), [1]])


def fit_candidates(earlier: Outcomes) -> list[Candidate]:
    """Simplest first. A fit that would reverse the ranking is left out."""
    if earlier.positives.sum() <= 0 or earlier.negatives.sum() <= 0:
        return []
    _, offset = _fit_line(earlier, free=[1])
    candidates = [_line("prior", 1, offset, {"odds_factor": float(np.exp(offset))})]
    slope, _ = _fit_line(earlier, free=[0])
    if slope > 0:
        candidates.append(_line("temperature", slope, 0, {"temperature": 1 / slope}))
    slope, offset = _fit_line(earlier, free=[0, 1])
    if slope > 0:
        candidates.append(_line("platt", slope, offset, {"slope": slope, "intercept": offset}))
    return [*candidates, _isotonic(earlier)]


def _line(method: Method, slope: float, offset: float, parameters: dict[str, float]) -> Candidate:
    return Candidate(method, _GRID, expit(slope * log_odds(_GRID) + offset), parameters)


def _fit_line(outcomes: Outcomes, free: list[int]) -> tuple[float, float]:
    """The likeliest slope (0) and offset (1) in log odds; one not in `free` stays unchanged."""
    from scipy.optimize import minimize

    scored = log_odds(outcomes.score)
    design = np.column_stack([scored, np.ones_like(scored)])[:, free]
    decisions = outcomes.positives + outcomes.negatives

    def loss_and_gradient(change: Floats) -> tuple[float, Floats]:
        fitted = scored + design @ change
        loss = decisions @ np.logaddexp(0, fitted) - outcomes.positives @ fitted
        gradient = (decisions * expit(fitted) - outcomes.positives) @ design
        pull = PULL_TO_UNCHANGED * change
        return float(loss + pull @ change / 2), gradient + pull

    def curvature(change: Floats) -> Floats:
        chance = expit(scored + design @ change)
        weighted = design.T * (decisions * chance * (1 - chance))
        return np.asarray(weighted @ design + PULL_TO_UNCHANGED * np.eye(len(free)))

    line = np.array([1.0, 0.0])
    start = np.zeros(len(free))
    line[free] += minimize(
        loss_and_gradient, start, jac=True, hess=curvature, method="trust-exact"
    ).x
    return float(line[0]), float(line[1])


def _isotonic(outcomes: Outcomes) -> Candidate:
    from scipy.optimize import isotonic_regression

    occupied = outcomes.positives + outcomes.negatives > 0
    positives, negatives = outcomes.positives[occupied], outcomes.negatives[occupied]
    positives[0] += CONTRARY_LABEL
    negatives[-1] += CONTRARY_LABEL
    decisions = positives + negatives
    fit = isotonic_regression(positives / decisions, weights=decisions)
    corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    corner_scores = outcomes.score[occupied][corners]
    scores = np.union1d(_GRID, corner_scores)
    steps = np.interp(scores, corner_scores, fit.x[corners])
    rising = np.maximum.accumulate((1 - TIE_BREAK) * steps + TIE_BREAK * scores)
    return Candidate("isotonic", scores, rising)

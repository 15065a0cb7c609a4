"""What a logged score means, and its monotone map onto the 0 to 1 that the engine counts."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from baserate.config.section import Section


class Score(Section):
    kind: Literal["probability", "logit", "ranking"] = "probability"
    range: tuple[float, float] = (0.0, 1.0)
    training_prior: float | None = Field(None, gt=0, lt=1)
    true_prior: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.training_prior is None) != (self.true_prior is None):
            raise ValueError("give both training_prior and true_prior, or neither")
        if self.training_prior is not None and not self.is_probability:
            raise ValueError("training_prior corrects probabilities only; remove it or `kind`")
        if self.range != (0, 1) and self.kind != "ranking":
            raise ValueError("`range` needs `kind: ranking`")
        if not self.range[0] < self.range[1]:
            raise ValueError("`range` is [lowest, highest]")
        return self

    @property
    def is_probability(self) -> bool:
        return self.kind == "probability"

    @property
    def bounds(self) -> tuple[float, float]:
        """The logged scores that are valid."""
        return (-np.inf, np.inf) if self.kind == "logit" else self.range

    def to_unit(self, logged: ArrayLike) -> NDArray[np.float64]:
        score = np.asarray(logged, dtype=np.float64)
        if self.kind == "logit":
            return np.asarray(np.exp(-np.logaddexp(0, -score)))  # Keeps tiny chances apart.
        lowest, highest = self.range
        return _scale_odds((score - lowest) / (highest - lowest), self._odds_factor)

    def from_unit(self, unit: ArrayLike) -> NDArray[np.float64]:
        score = np.asarray(unit, dtype=np.float64)
        if self.kind == "logit":
            # Finite ends, so that thresholds and calibrator points can be written as JSON.
            return 2 * np.arctanh(np.clip(2 * score - 1, -1 + 1e-15, 1 - 1e-15))
        lowest, highest = self.range
        return lowest + (highest - lowest) * _scale_odds(score, 1 / self._odds_factor)

    @property
    def _odds_factor(self) -> float:
        true, training = self.true_prior, self.training_prior
        if true is None or training is None:
            return 1.0
        return true / (1 - true) * (1 - training) / training


def _scale_odds(probability: NDArray[np.float64], factor: float) -> NDArray[np.float64]:
    if factor == 1:
        return probability  # Untouched, so that a score of exactly 0.3 stays in its own bin.
    return probability * factor / (probability * factor + 1 - probability)

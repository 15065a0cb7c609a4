"""Applies a trigger's calibrator in serving code. Imports nothing but numpy.

>>> calibrator = Calibrator.from_trigger('{"calibrator": {"x": [0, 1], "y": [0, 0.5]}}')
>>> calibrator(0.5)
0.25
"""

import json
from collections.abc import Mapping
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Calibrator:
    """A rising, piecewise linear map from scores as logged to probabilities.

    `input` names the field that it takes: `score`, or `raw_score`.
    """

    def __init__(self, x: ArrayLike, y: ArrayLike, input: str = "score") -> None:
        self.input = input
        self.x = np.array(x, dtype=np.float64)
        self.y = np.array(y, dtype=np.float64)
        if self.x.ndim != 1 or self.x.shape != self.y.shape or len(self.x) < 2:
            raise ValueError("x and y must be lists of one length, with two points or more")
        if not (np.isfinite(self.x).all() and (np.diff(self.x) > 0).all()):
            raise ValueError("x must be finite and rising")
        if not (self.y[0] >= 0 and self.y[-1] <= 1 and (np.diff(self.y) >= 0).all()):
            raise ValueError("y must be probabilities that never fall")

    @classmethod
    def from_trigger(cls, trigger: Mapping[str, Any] | str | bytes) -> Self:
        """Load a `recalibrate` trigger or the output of `baserate calibrate --json`."""
        record = json.loads(trigger) if isinstance(trigger, str | bytes) else trigger
        points = record.get("calibrator")
        if not points:
            raise ValueError("this record carries no calibrator; only `recalibrate` triggers do")
        return cls(points["x"], points["y"], points.get("input", "score"))

    @overload
    def __call__(self, scores: float) -> float: ...
    @overload
    def __call__(self, scores: NDArray[Any] | list[float]) -> NDArray[np.float64]: ...
    def __call__(self, scores: ArrayLike) -> float | NDArray[np.float64]:
        calibrated = np.interp(np.asarray(scores, dtype=np.float64), self.x, self.y)
        return calibrated if calibrated.ndim else float(calibrated)

"""What a detector is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, Ints, Mask
from baserate.config import Model
from baserate.counts.counts import Counts
from baserate.counts.views import JudgedView, View
from baserate.incidents.events import IncidentEvent
from baserate.incidents.registry import Finding
from baserate.shift.latecomers import Late
from baserate.shift.reference import Reference
from baserate.shift.span import Span
from baserate.shift.stats.attribution import Attribution, Cause
from baserate.shift.stats.segments import TestedSegments

# With a slash and the hour, the key of an incident that a pocket has opened.
POCKET = "pocket"


@dataclass(frozen=True)
class Step:
    """One hour to judge."""

    now: int
    view: JudgedView
    span: Span
    open: Mapping[str, IncidentEvent]  # The last event of each open incident, by its key.


@dataclass(frozen=True)
class Explained:
    """What earlier detectors have accounted for."""

    # Each is a segment, and the hour from which its scores are free of a known cause.
    score_moves: tuple[tuple[str, int], ...] = ()
    # The same for accepted causes, which never end.
    accepted_moves: tuple[tuple[str, int], ...] = ()
    # The hour from which the scores of the versions now serving are known.
    scores_from: int = 0
    # The hours in which a model or calibrator took over that the reference does not know.
    rollouts: tuple[int, ...] = ()
    # Each is a feature, and the hour until which it was too changed to be set against labels.
    reshaped: tuple[tuple[str, int], ...] = ()
    labels_stalled: bool = False
    stall_ended: int = 0
    # The causes of concept shifts that are open, and of changes in outcomes that were accepted.
    concept_shifts: tuple[Cause, ...] = ()

    def with_moves(self, moves: list[tuple[Cause, int]], attribution: Attribution) -> Self:
        """Each is a cause that moves the scores, and the hour from which they are free of it."""
        normal = [one.cause for one in attribution.accepted]
        known = ((cause.segment, until) for cause, until in moves if cause not in normal)
        accepted = ((cause.segment, until) for cause, until in moves if cause in normal)
        return replace(
            self,
            score_moves=(*self.score_moves, *known),
            accepted_moves=(*self.accepted_moves, *accepted),
        )

    def scores_clear_from(self, segments: TestedSegments) -> Ints:
        """By segment: the hour from which its scores have not moved for any known reason."""
        clear = np.full(len(segments), self.scores_from)
        for segment, until in (*self.score_moves, *self.accepted_moves):
            if segment in segments.indexes:
                overlap = segments.overlap(segments.indexes[segment])
                clear = np.maximum(clear, until * (overlap > 0))
        return clear

    def scores_disturbed(self, starts: Ints, segments: TestedSegments) -> Mask:
        """By window and segment."""
        return starts[:, None] < self.scores_clear_from(segments)


class Detector(ABC):
    """A dataclass, whose fields are all that it remembers: a snapshot stores them."""

    # Its part of the model's false-alarm budget, against the other detectors'.
    budget_weight: ClassVar[float] = 0

    def fit(self, view: View, reference: Reference, budget: float) -> None:  # noqa: B027
        """Learn what is normal. `budget` is the false alarms that it may raise in an hour."""

    def recheck(self, counts: Counts, model: Model) -> list[Finding]:
        """Take back what later events, or a changed configuration, have made untrue."""
        return []

    def extend(self, view: View, reference: Reference, late: Late, budget: float) -> None:
        """Learn what is normal for the segments and features that `reference` has gained."""
        self.fit(view, reference, budget)

    def accept(self, key: str) -> bool:
        """Judge against this incident's change from now on. False if it cannot be learned here."""
        return False

    def restore(self, key: str) -> bool:
        """Undo `accept`. False if nothing of this incident is accepted here."""
        return False

    def unusual(self, key: str, rows: pa.Table) -> Floats | None:
        """How plainly each sampled decision shows this incident's change; above 0 if it does.

        None if the incident is not its own, or if slices of the features say it better.
        """
        return None

    @abstractmethod
    def update(self, step: Step, explained: Explained) -> list[Finding]:
        """Judge one hour."""

    def explain(self, step: Step, explained: Explained) -> Explained:
        """Add what it accounts for, so that later detectors do not report it again."""
        return explained

"""What incidents about outcomes have claimed, marked by the final labels once they are in."""

from dataclasses import dataclass, field
from math import exp, inf, isfinite, log

import numpy as np

from baserate.arrays import Floats, logit
from baserate.config.kinds import Kind
from baserate.config.time import HOUR, parse_instant
from baserate.counts.bins import CELL_OF_RANK, CELLS, rank_bin
from baserate.counts.views import View
from baserate.incidents.events import IncidentEvent
from baserate.quality.curves import matching_offset
from baserate.quality.nowcast import unfitted_nowcast
from baserate.quality.ranking import area_under_roc
from baserate.quality.sheet import Sheet
from baserate.shift.outcomes.verdicts import REAL_ODDS, real_loss
from baserate.shift.reference import Reference
from baserate.slices.conditions import Slice

_KEPT = 100
# A pocket was picked for its first labels, which alone would bear out a mild change.
_REAL_POCKET = log(3)


@dataclass(frozen=True)
class Before:
    """The claim's segment in the reference of the time."""

    code: int
    log_odds: Floats
    positive_rate: float
    roc_auc: float


@dataclass
class Claim:
    """An incident's first page or, if it never pages, its first event."""

    event: IncidentEvent
    usual: Before
    borne_out: bool | None = None
    final_odds_ratio: float | None = None
    final_roc_auc: float | None = None
    pocket: Slice | None = None  # If it spoke of this slice, and not of its whole segment.

    @property
    def period(self) -> tuple[int, int]:
        return parse_instant(self.event.onset), parse_instant(self.event.at)


@dataclass
class ClaimRecord:
    claims: dict[str, Claim] = field(default_factory=dict)  # By incident, the oldest first.
    # The severity of each incident, of any kind, that a person called a false alarm.
    dismissed: dict[str, str] = field(default_factory=dict)

    @property
    def needed_from(self) -> list[int]:
        return [one.period[0] // HOUR for one in self.claims.values() if one.borne_out is None]

    def note(self, event: IncidentEvent, reference: Reference, pockets: list[Slice]) -> None:
        earlier = self.claims.get(event.id)
        if event.kind not in (Kind.PRIOR_SHIFT, Kind.CONCEPT_SHIFT) or event.status == "resolved":
            return
        if earlier and (earlier.event.severity, event.severity) != ("notice", "page"):
            return
        index, usual = reference.segments.indexes[event.segment], reference.usual
        was = Before(
            int(reference.segments.codes[index]),
            reference.log_odds[index],
            float(usual.positive_rate[index]),
            float(usual.roc_auc[index]),
        )
        claim = Claim(
            event, was, pocket=pockets[0] if "slice_positives" in event.evidence else None
        )
        self.claims = dict([*self.claims.items(), (event.id, claim)][-_KEPT:])

    def dismiss(self, event: IncidentEvent) -> None:
        """Its claim stays, so the final labels may yet say that the person was wrong."""
        self.dismissed = dict([*self.dismissed.items(), (event.id, event.severity)][-_KEPT:])

    def mark(self, view: View) -> None:
        for claim in self.claims.values():
            if claim.borne_out is None and claim.period[1] <= view.mature_before:
                (_mark_pocket if claim.pocket else _mark)(claim, view)


def _mark_pocket(claim: Claim, view: View) -> None:
    assert claim.pocket
    rows = view.sampled_outcomes(*claim.period)
    rows = rows.filter(claim.pocket.holds(rows))
    weights, cells = rows["weight"].to_numpy(), CELL_OF_RANK[rank_bin(rows["score"].to_numpy())]
    positives = weights @ (rows["label"].to_numpy() == 1)
    offset = matching_offset(claim.usual.log_odds[cells], weights, positives)
    claim.borne_out = offset >= _REAL_POCKET
    claim.final_odds_ratio = exp(offset) if offset < inf else None


def _mark(claim: Claim, view: View) -> None:
    """A real change of odds, in the way that it said, bears it out; so does lost ranking."""
    event, usual, cells = claim.event, claim.usual, view.cells(*claim.period, claim.usual.code)
    sheet = Sheet(view, unfitted_nowcast(), cells, np.zeros_like(cells.time), 1)
    positives, negatives = (
        sheet.by(cells.bin, CELLS, factor)[:, 0] for factor in (sheet.positive, sheet.negative)
    )
    of_prior = event.kind == Kind.PRIOR_SHIFT
    expected = np.full(CELLS, logit(usual.positive_rate)) if of_prior else usual.log_odds
    offset, area = (
        matching_offset(expected, positives + negatives, positives.sum()),
        float(area_under_roc(positives, negatives)),
    )
    said = log(event.evidence.get("odds_ratio", 1))
    lost = not of_prior and usual.roc_auc - area >= real_loss(usual.roc_auc)
    claim.borne_out = lost or (abs(offset) >= REAL_ODDS and offset * np.sign(said or offset) > 0)
    claim.borne_out = bool(claim.borne_out)
    claim.final_odds_ratio = exp(offset) if offset < inf else None
    claim.final_roc_auc = area if isfinite(area) else None

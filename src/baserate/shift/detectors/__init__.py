"""The detectors, in the order in which they judge each hour."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields

import pyarrow as pa

from baserate.arrays import Floats
from baserate.shift.detectors.embeddings import EmbeddingDetector
from baserate.shift.detectors.features import FeatureDetector
from baserate.shift.detectors.joint import JointDetector
from baserate.shift.detectors.label_feed import LabelFeedDetector
from baserate.shift.detectors.notices import NoticeDetector
from baserate.shift.detectors.outcomes import OutcomeDetector
from baserate.shift.detectors.pockets import PocketDetector
from baserate.shift.detectors.scores import ScoreDetector
from baserate.shift.detectors.versions import VersionDetector
from baserate.shift.detectors.volume import VolumeDetector
from baserate.shift.interface import Detector


@dataclass
class Detectors:
    """Each sees what those before it have explained. A new field opens old snapshots."""

    volume: VolumeDetector = field(default_factory=VolumeDetector)
    label_feed: LabelFeedDetector = field(default_factory=LabelFeedDetector)
    versions: VersionDetector = field(default_factory=VersionDetector)
    notices: NoticeDetector = field(default_factory=NoticeDetector)
    features: FeatureDetector = field(default_factory=FeatureDetector)
    joint: JointDetector = field(default_factory=JointDetector)
    embeddings: EmbeddingDetector = field(default_factory=EmbeddingDetector)
    outcomes: OutcomeDetector = field(default_factory=OutcomeDetector)
    pockets: PocketDetector = field(default_factory=PocketDetector)
    scores: ScoreDetector = field(default_factory=ScoreDetector)

    def __iter__(self) -> Iterator[tuple[str, Detector]]:
        return iter(vars(self).items())

    @property
    def have_causes(self) -> bool:
        return any(one.attribution.causes for one in (self.features, self.outcomes, self.scores))

    def budgets(self, alarms_per_hour: float) -> Iterator[tuple[Detector, float]]:
        weights = sum(one.budget_weight for _, one in self)
        return ((one, alarms_per_hour * one.budget_weight / weights) for _, one in self)

    def accept(self, key: str) -> bool:
        """Whether one of them has learned this incident's change."""
        if not any(one.accept(key) for _, one in self):
            return False
        accepted = (*self.features.attribution.accepted, *self.outcomes.attribution.accepted)
        for cause in {
            one.cause.segment: one.cause for one in accepted if one.incident == key
        }.values():
            self.scores.allow_for(key, cause)
        return True

    def restore(self, key: str) -> bool:
        """Each is asked, as more than one may have learned from it."""
        return True in [one.restore(key) for _, one in self]

    def unusual(self, key: str, rows: pa.Table) -> Floats | None:
        degrees = (one.unusual(key, rows) for _, one in self)
        return next((degree for degree in degrees if degree is not None), None)

    def take_back(self, earlier: "Detectors") -> None:
        """Undo `forget_reference`."""
        vars(self).update({name: one for name, one in earlier if one.budget_weight})

    def forget_reference(self) -> None:
        """Those that spend the budget are those that judge against the reference."""
        for one in fields(self):
            if (detector := getattr(self, one.name)).budget_weight:
                setattr(self, one.name, type(detector)())

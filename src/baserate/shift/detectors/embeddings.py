"""Embeddings that go missing, come from another encoder, or gain a cluster."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats
from baserate.config import Model
from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.events.rows import EMBEDDING
from baserate.incidents.registry import Verdict
from baserate.incidents.wording import percent
from baserate.shift.detectors.feature_review import ACCEPT
from baserate.shift.sampled import Change, Look, SampledDetector, Suspects, Watch, recent_rows
from baserate.shift.signals.lessons import Lessons
from baserate.shift.signals.topics import Oddity, Topics
from baserate.shift.stats.daily import DailyTest, Sums, Windows

# It pages once this share of decisions is surely affected.
_PAGE_SHARE = 0.2
# Enough to show a cluster of 1%.
_AMPLE_ROWS = 2_000

_ENCODER = "Check whether the encoder, or its version, pooling or scaling, has changed."
_WORDS = {
    Oddity.MISSING: ("is missing", "Check the service that supplies it."),
    Oddity.LENGTH: ("has a length other than {length}", _ENCODER),
    Oddity.NORM: ("has a norm outside the usual {low:.3g} to {high:.3g}", _ENCODER),
    Oddity.FAR: (
        "lies far from all that the reference had",
        f"{_ENCODER} If not, read the examples: the inputs are of a new kind.",
    ),
    Oddity.CLUSTER: (
        "lies in a cluster that the reference hardly had",
        "Read the examples, and check how the model does on them.",
    ),
}


@dataclass(eq=False)
class EmbeddingDetector(SampledDetector[Topics]):
    """An incident's key is its embedding's column."""

    def keys(self, model: Model) -> list[str]:
        return [EMBEDDING + name for name in model.embeddings]

    def learn(self, key: str, model: Model, lessons: Lessons) -> Topics | None:
        return Topics.learn(key, lessons)

    def sums(self, norm: Topics, rows: pa.Table) -> Sums:
        return norm.space.sums(rows, norm.cluster)

    def test(self, norm: Topics, windows: Windows, look: Look) -> DailyTest:
        return norm.test(windows, look.chance / 2)  # The rest is for the search for clusters.

    def search(self, watch: Watch[Topics], test: DailyTest, look: Look) -> Suspects | None:
        assert watch.norm
        if oddities := np.flatnonzero(test.alarms).tolist():
            return Suspects(oddities, test.before_onset(oddities[0]))
        may_search = test.windows.telling.any() and not watch.change
        return _new_cluster(watch.norm, test.windows, look) if may_search else None

    def verdict(
        self,
        key: str,
        norm: Topics,
        change: Change,
        suspects: Suspects,
        windows: Windows,
        look: Look,
    ) -> Verdict:
        name, space = key.removeprefix(EMBEDDING), norm.space
        what, advice = _WORDS[Oddity(change.signal)]
        what = what.format(length=space.length, low=space.norms[0], high=space.norms[1])
        share = change.size.words(percent)
        return Verdict(
            key=key,
            kind=Kind.COVARIATE_SHIFT,
            segment="all",
            severity="page" if change.size.low >= _PAGE_SHARE else "notice",
            onset=change.onset * HOUR,
            summary=f"In a further {share} of decisions, the embedding {name} {what}.",
            impact="The model is untried on such inputs; labels will show any effect on accuracy.",
            advice=f"{advice} {ACCEPT}",
            features=[name],
            evidence=change.size.evidence("effect"),
        )

    def plainness(self, norm: Topics, signal: int, rows: pa.Table) -> Floats:
        return np.asarray(norm.space.oddities(rows, norm.cluster)[signal])


def _new_cluster(topics: Topics, windows: Windows, look: Look) -> Suspects | None:
    """In the shortest window that has enough rows, or else the longest."""
    ample = windows.starts[windows.telling & (windows.sums.rows >= _AMPLE_ROWS)]
    since = int(ample.max(initial=windows.starts[0]))
    fresh, searched = (recent_rows(look.step, one) for one in (int(windows.starts[-1]), since))
    began = topics.pursue(fresh, searched, since, look.chance / 2)
    return Suspects([Oddity.CLUSTER], began) if began else None

"""How long the alerts that still await a label have waited, whatever window they are from."""

import numpy as np

from baserate.counts.bins import elapsed_bin, elapsed_seconds
from baserate.counts.views import View
from baserate.quality.nowcast import Nowcast
from baserate.quality.ranking import Curves
from baserate.quality.rates import Columns

_QUANTILES = {"p50": 0.5, "p90": 0.9, "max": 1}


def review_queue(view: View, nowcast: Nowcast, segment: int | None = None) -> Columns:
    """Each column has a value for each segment's code. A case is as old as its bucket's middle."""
    reviewed = view.alerting & ~nowcast.delay.never_labelled
    # Beside an action that gets labels, one that has had none, such as a block, is in no queue.
    answered = reviewed & (nowcast.deliveries >= 0)
    reviewed = answered if answered.any() else reviewed
    cells = view.cells(max(view.mature_before, 0), view.clock + view.bucket, segment)
    cells = cells.where(reviewed[cells.action] & ~view.is_mature(cells))
    middle = (cells.time + np.minimum(cells.time + view.bucket, view.clock)) // 2
    waiting = (cells.unlabelled * cells.count)[:, None]
    segments = len(view.counts.vocabulary.segments)
    ages = Curves(cells.segment, elapsed_bin(view.clock - middle), waiting, segments)
    return {"review_queue": ages.totals[0] / view.model.monitored_share} | {
        f"review_age_{name}_seconds": elapsed_seconds(ages.quantile_bin(share))
        for name, share in _QUANTILES.items()
    }

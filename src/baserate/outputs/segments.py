"""Which segments deserve a look first."""

import numpy as np
import pandas as pd

from baserate.engine.figures import EVERY_VERSION, Figures

# A segment with this many decisions counts half, so that a few unlucky ones do not lead.
_FEW = 200


def longest_window(figures: Figures) -> str:
    """The sliding window with the most evidence, or the matured week if there is none."""
    sliding = list(figures.spans)[:-1] or list(figures.spans)
    return max(sliding, key=lambda name: figures.spans[name][1] - figures.spans[name][0])


def segment_rows(figures: Figures, window: str) -> pd.DataFrame:
    """The window's row for each segment, by name, with all versions together."""
    table = figures.windows()
    rows = table[(table["window"] == window) & (table["model_version"] == EVERY_VERSION)]
    return rows.drop_duplicates("segment").set_index("segment")


def worst_first(figures: Figures) -> list[str]:
    """Those with a page, with a notice, judged and not judged, each by its cost's low end."""
    incidents = sorted(figures.incidents, key=lambda incident: incident.severity != "page")
    rows = segment_rows(figures, longest_window(figures))
    least_cost = rows["cost_per_1000_low"] * rows["decisions"] / (rows["decisions"] + _FEW)
    costly = least_cost.sort_values(ascending=False, kind="stable").index
    costly = costly[np.argsort(~costly.isin(figures.status.judged_segments), kind="stable")]
    return list(dict.fromkeys([*(incident.segment for incident in incidents), *costly]))

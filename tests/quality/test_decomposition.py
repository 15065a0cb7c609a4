import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from baserate.config.model import Costs
from baserate.counts.bins import CELL_LOG_ODDS
from baserate.quality.decomposition import Profile, decompose

SIDES = np.stack([CELL_LOG_ODDS < -1, CELL_LOG_ODDS >= -1])


def profile(centre=-4, positives_times=1, at_least=0):
    decisions = 1e5 * norm.pdf(CELL_LOG_ODDS, centre, 1.5) * SIDES
    positives = decisions * np.maximum(expit(CELL_LOG_ODDS), at_least)
    return Profile(decisions + (positives_times - 1) * positives, positives_times * positives, 1.0)


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        (profile(positives_times=2), "prior"),
        (profile(centre=-3.5), "mix"),
        (profile(at_least=0.02), "model"),
    ],
)
def test_a_change_is_put_down_to_its_own_cause_and_the_parts_add_up(after, cause):
    costs = Costs(false_negative=5)
    breakdown = decompose(profile(), after, CELL_LOG_ODDS, costs)
    assert set(breakdown) == {"recall", "precision", "cost"}
    for name, parts in breakdown.items():
        change = after.figures(costs)[name] - profile().figures(costs)[name]
        assert parts.prior + parts.mix + parts.model == pytest.approx(change, abs=1e-9)
        assert getattr(parts, cause) == pytest.approx(change, abs=1e-6)


def test_nothing_is_said_of_a_side_that_is_never_labelled():
    cells = profile().decisions
    blind = Profile.of(cells, CELL_LOG_ODDS, np.array([cells[0].sum(), 0]), np.array([900, 0]), 1)
    assert decompose(blind, blind, CELL_LOG_ODDS, Costs()) == {}

import numpy as np

from baserate.arrays import expit
from baserate.counts.bins import RANK_LOWER, rank_bin


def test_a_scores_bin_is_the_one_that_a_search_of_the_edges_finds():
    beside_edges = [np.nextafter(RANK_LOWER, side) for side in (0, 1)]
    anywhere = expit(np.random.default_rng(0).uniform(-20, 20, 200_000))
    scores = np.concatenate([RANK_LOWER, *beside_edges, anywhere, [1.0]])
    assert (rank_bin(scores) == np.searchsorted(RANK_LOWER, scores, side="right") - 1).all()

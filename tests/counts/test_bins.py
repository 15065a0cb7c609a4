import numpy as np

from baserate.arrays import expit
from baserate.counts.bins import PLACE_OF_CODE, RANK_LOWER, RANK_OF_CODE, rank_bin, rank_code
from baserate.counts.tallies import TALLY


def test_a_scores_bin_is_the_one_that_a_search_of_the_edges_finds():
    beside_edges = [np.nextafter(RANK_LOWER, side) for side in (0, 1)]
    anywhere = expit(np.random.default_rng(0).uniform(-20, 20, 200_000))
    scores = np.concatenate([RANK_LOWER, *beside_edges, anywhere, [1.0]])
    assert (rank_bin(scores) == np.searchsorted(RANK_LOWER, scores, side="right") - 1).all()


def test_codes_keep_the_order_of_scores_and_the_meaning_of_stored_bins():
    scores = np.sort(np.exp(-np.geomspace(1e-17, 800, 100_000)))
    bins = rank_bin(scores)
    codes = rank_code(scores, bins)
    assert (np.diff(PLACE_OF_CODE[codes]) >= 0).all() and codes.max() < TALLY.limit("bin")
    assert (RANK_OF_CODE[codes] == bins).all()
    assert (RANK_OF_CODE[: len(RANK_LOWER)] == np.arange(len(RANK_LOWER))).all()

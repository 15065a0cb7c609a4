"""Finds a dense group of unit vectors that the reference hardly has.

One half of the rows proposes where it is. The other half and all later rows test it, so the search
itself costs no significance.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from baserate.arrays import Floats, Ints

Vectors = NDArray[np.float32]

MIN_SHARE = 0.005
# A cluster has grown to the second multiple of its usual share, and surely beyond the first.
_USUAL_GROWTH, _LEAST_GROWTH = 1.5, 4
# Each of this many rows, the furthest from all that is known, is tried as a group's first centre.
_SEEDS = 128
# A centre moves, this many times, to the mean of its nearest rows: as many as a group of 1% has.
_SHIFTS, _NEAREST_SHARE, _LEAST_NEAREST = 2, 0.01, 4
_KMEANS_ROUNDS = 4
# In mean variances. Without it, directions that hold only rounding would count the most.
_RIDGE = 0.5
# A cut lies this far below a member, so that its copies are inside however they are summed.
_ROUNDING = np.float32(1e-4)


@dataclass(frozen=True)
class Cluster:
    direction: Vectors
    cut: float  # The least cosine of a member to it.
    share: float
    usual_share: float
    evidence: float  # A log likelihood ratio.

    def margin(self, vectors: Vectors) -> Vectors:
        """Above 0 for a member."""
        return vectors @ self.direction - np.float32(self.cut)


@dataclass(frozen=True)
class Candidate:
    """A direction, with its cosines to rows that did not propose it."""

    direction: Vectors
    usual: Vectors  # Sorted.
    seen: Vectors
    since: int  # The hour of the first rows that were searched for it.

    def shown(self, vectors: Vectors) -> Self:
        seen = np.append(self.seen, vectors @ self.direction)
        return replace(self, seen=seen[-len(self.usual) :])

    def cluster(self) -> Cluster:
        """At the cut where the excess over the usual is surest."""
        cuts = np.sort(self.seen)[::-1][: len(self.seen) // 2] - _ROUNDING
        members = np.arange(1, len(cuts) + 1)
        known = len(self.usual) - np.searchsorted(self.usual, cuts)
        share, usual = members / len(self.seen), known / len(self.usual)
        odds = _USUAL_GROWTH * len(self.seen) / len(self.usual)
        evidence = _excess_evidence(members, known, odds)
        evidence *= (share >= MIN_SHARE + usual) & (share >= _LEAST_GROWTH * usual)
        best = evidence.argmax()
        return Cluster(
            self.direction, *(float(one[best]) for one in (cuts, share, usual, evidence))
        )


def unit(vectors: Vectors) -> Vectors:
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, 1e-12))


def spherical_kmeans(vectors: Vectors, count: int) -> Vectors:
    """Of rows in random order (Dhillon and Modha)."""
    centres = vectors[:count]
    for _ in range(_KMEANS_ROUNDS):
        members = (centres @ vectors.T).argmax(axis=0) == np.arange(count)[:, None]
        centres = unit(members.astype(np.float32) @ vectors)
    return centres


def whitening(vectors: Vectors) -> Vectors:
    """The inverse covariance, shrunk. It turns a group's mean into Fisher's discriminant."""
    covariance = vectors.T @ vectors
    ridge = _RIDGE * np.trace(covariance) / len(covariance) + 1e-6
    return np.linalg.inv(covariance + ridge * np.eye(len(covariance))).astype(np.float32)


def propose(vectors: Vectors, closeness: Vectors, usual: Vectors, whiten: Vectors) -> Vectors:
    """The direction in which most rows lie further out than nearly all of `usual` do."""
    directions = unit(vectors[np.argsort(closeness, kind="stable")[:_SEEDS]] @ whiten)
    nearest = min(max(int(_NEAREST_SHARE * len(vectors)), _LEAST_NEAREST), len(vectors))
    for _ in range(_SHIFTS):
        cosines = directions @ vectors.T
        members = cosines >= _largest(cosines, nearest)
        directions = unit(members.astype(np.float32) @ vectors @ whiten)
    # Of as many usual rows, about two would lie further out.
    cut = _largest(directions @ usual.T, min(2 * len(usual) // len(vectors) + 1, len(usual)))
    beyond = (directions @ vectors.T - cut).clip(0)
    return np.asarray(directions[np.sqrt(beyond).sum(axis=1).argmax()])


def _excess_evidence(seen: Ints, known: Ints, odds: float) -> Floats:
    """The log likelihood ratio that `seen` is more than `odds` times `known`, as Poisson counts."""
    expected = (seen + known) * odds / (1 + odds)
    evidence = rel_entr(seen, expected) + rel_entr(known, seen + known - expected)
    return np.asarray(evidence * (seen > expected))


def _largest(values: Vectors, rank: int) -> Vectors:
    return np.partition(values, -rank, axis=1)[:, [-rank]]

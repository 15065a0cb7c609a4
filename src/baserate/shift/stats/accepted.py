"""Changes that a person has accepted as normal, taken out of every later window."""

from dataclasses import replace
from functools import partial

import numpy as np

from baserate.arrays import Floats, Ints, ratio
from baserate.shift.stats.attribution import MOVED, Accepted, Attribution, Cause, Scan
from baserate.shift.stats.windows import LONGEST, WindowTest

# A large change has its own cycles, so a further one must be this share of it, beyond the usual.
_SLACK = 0.15
# It is asked every hour whether a change has gone, so chance must seldom say so.
_GONE_SIGMAS = 3


def less_accepted(attribution: Attribution, scan: Scan, fitted: int, may_return: bool) -> Scan:
    """The scan against the new normal. `fitted` changes whenever the reference does.

    With `may_return`, a way back to the reference is no change, and its end ends the acceptance.
    """
    for one in list(attribution.accepted):
        cause, columns = one.cause, scan.subjects == one.cause.subject
        if cause.segment not in scan.segments.indexes or not columns.any():
            attribution.accepted.remove(one)
            continue
        others = [other for other in attribution.causes if other.subject == cause.subject]
        basis = [fitted, *scan.test.weight.shape[1:]]
        if basis != one.basis or _can_be_refined(one, scan, others, may_return):
            _measure(one, scan, others)
            one.basis = basis
        if may_return and _has_returned(one, scan):
            attribution.accepted.remove(one)
            attribution.ended.append(replace(cause, calm_since=scan.clocks[cause.signal].settled))
            continue
        net = partial(_net, one, scan, may_return)
        scan = replace(scan, test=net(scan.starts, scan.test), read=net)
    return scan


def _has_returned(one: Accepted, scan: Scan) -> bool:
    """The latest week's evidence has less than half of it, and nothing alarms. While longer windows
    still hold the change, it takes less than a quarter: a size that alarmed is often overstated."""
    assert one.effect is not None
    cause, clock = one.cause, scan.clocks[one.cause.signal]
    own, columns = scan.segments.indexes[cause.segment], scan.subjects == cause.subject
    week = scan.read(np.maximum(scan.since(cause), clock.holding(np.array([LONGEST]))))[0, own]
    if not week.weight[cause.signal] or week.alarm[columns].max() >= MOVED:
        return False
    size, lately = one.effect[own, cause.signal], week[cause.signal].estimate
    left, whole = np.sign(size) * lately.value, abs(size)
    if scan.test[:, own, columns].alarm.max() < MOVED:
        return bool(left <= whole / 2)
    return bool(left <= min(whole / 4, whole - _GONE_SIGMAS * lately.error))


def _can_be_refined(one: Accepted, scan: Scan, others: list[Cause], may_return: bool) -> bool:
    """Its evidence has doubled, and shows no sign of a further change that would be learned too."""
    evidence = scan.clocks[one.cause.signal].since(one.cause.onset)
    if one.evidence >= LONGEST or evidence < min(2 * one.evidence, LONGEST) or others:
        return False
    net = _net(one, scan, may_return, scan.starts, scan.test)
    return bool(net.alarm[..., scan.subjects == one.cause.subject].max() < MOVED)


def _measure(one: Accepted, scan: Scan, others: list[Cause]) -> None:
    cause, segments = one.cause, scan.segments
    test, own = scan.read(scan.since(cause))[0], segments.indexes[cause.segment]
    covered = len(test.weight)

    def overlap(of: Cause) -> Floats:
        return segments.overlap(segments.indexes[of.segment])[:covered]

    inside = np.minimum(overlap(cause) * segments.shares[own] / segments.shares[:covered], 1)
    # A segment that has no evidence, or another cause in it, is given this change's share.
    contested = sum(overlap(other) for other in others if other.segment in segments.indexes)
    inferred = (test.weight <= 0) | np.reshape(contested > 0, (-1, 1))
    touched = (inside > 0)[:, None] & (scan.subjects == cause.subject)
    doubt = ratio(test.variance, test.weight**2, 0)
    one.effect = np.where(inferred, inside[:, None] * test.effect[own], test.effect) * touched
    one.doubt = np.where(inferred, inside[:, None] ** 2 * doubt[own], doubt) * touched
    one.evidence = scan.clocks[cause.signal].since(cause.onset)


def _net(
    one: Accepted, scan: Scan, may_return: bool, starts: Ints, test: WindowTest | None = None
) -> WindowTest:
    assert one.effect is not None and one.doubt is not None
    test = test or scan.read(starts)
    since_onset = np.maximum(starts, one.cause.onset)
    weight = test.weight if (since_onset == starts).all() else scan.read(since_onset).weight
    expected = one.effect * np.minimum(weight, test.weight)
    if may_return:
        expected = test.residual.clip(np.minimum(expected, 0), np.maximum(expected, 0))
    size = np.abs(one.effect)
    # Counts vary as much as they are large, and a level as much as its spread has grown.
    noisier = 1 + size.max(axis=1, keepdims=True) * (size > 0)
    return replace(
        test,
        residual=test.residual - expected,
        variance=(test.variance + one.doubt * weight**2) * noisier,
        min_effect=test.min_effect + _SLACK * size,
    )

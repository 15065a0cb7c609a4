"""Two versions, or a model and its shadow, side by side."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa

from baserate.advice.printing import Result
from baserate.advice.selection import Period, Selection, require, select, snap
from baserate.advice.sources import Source, WholeRows
from baserate.counts.names import ALL, texts
from baserate.engine.figures import EVERY_VERSION
from baserate.errors import BaserateError
from baserate.remedy.compare import (
    BETTER,
    GATE,
    MIN_LABELS,
    Estimate,
    Side,
    judge,
    unpaired_estimates,
)
from baserate.remedy.paired import Pairs

# Past this share of alerts that never get a label, one side's hits or mistakes are hidden.
_UNLABELLED_GAP = 0.25
# Fewer ids in common, of the smaller side's, are an accident and no shadow.
_LEAST_PAIRED = 0.5
# With this share in common on both sides, their counts are of the same decisions.
_SAME_TRAFFIC = 0.95


def rows_needed(baseline: str, candidate: str) -> WholeRows | None:
    """One model's versions never share an id."""
    names = {reference.partition("@")[0] for reference in (baseline, candidate)}
    return WholeRows(names) if len(names) > 1 else None


def compare(
    source: Source, baseline: str, candidate: str, period: Period, gate: list[str], margin: float
) -> Result:
    for metric in gate:
        require("metric", metric, BETTER)
    old, new = (_classes(source, reference, period) for reference in (baseline, candidate))
    if old.keys() != new.keys():
        raise BaserateError(f"{baseline} and {candidate} do not have the same classes")
    sides = {name: _aligned(old[name], new[name]) for name in old}
    suffix, first = next(iter(sides.items()))
    if first[0] == first[1]:
        raise BaserateError("the baseline and the candidate are the same decisions")
    metrics = set(BETTER)
    if not all(side.extent.model.score.is_probability for side in first):
        metrics.remove("log_loss")
    gated = [metric for metric in gate or GATE if metric in metrics]

    estimates, changes, unlabelled = [], [], 0.0
    for name, both in sides.items():
        pairs = _pairs(*both)
        estimates += [
            replace(one, segment=_key(name, one.segment))
            for one in _estimates(*both, pairs)
            if one.metric in metrics
        ]
        if pairs:
            about = {"segment": _key(name, ALL), "sampled": pairs.is_sample}
            changes.append(about | pairs.changed_sides())
            unlabelled = max(unlabelled, pairs.unlabelled_alerts)
    differences = judge(estimates, gated, margin)
    if not any(one.gates for one in differences):
        raise BaserateError(
            f"insufficient data: no segment has {MIN_LABELS} labels of each class on both sides, "
            "and a metric to gate on"
        )
    worse = [one.segment for one in differences if one.gates and one.verdict == "worse"]
    shown = {(one.segment, one.metric) for one in differences if one.within_margin}
    doubts = [
        f"{metric} in {whole} is not shown to be within the margin"
        for whole in (_key(name, ALL) for name in sides)
        for metric in gated
        if (whole, metric) not in shown
    ]
    if unlabelled > _UNLABELLED_GAP:
        doubts.append(f"{unlabelled:.0%} of {baseline}'s alerts never get a label")
    judged = {one.segment for one in differences}
    segments = [
        _key(name, one)
        for name, both in sides.items()
        for side in both
        for one in side.extent.positives
    ]
    return {
        "baseline": first[0].describe() | {"model": first[0].name.removesuffix(suffix)},
        "candidate": first[1].describe() | {"model": first[1].name.removesuffix(suffix)},
        "verdict": "worse" if worse else "undecided" if doubts else "no worse",
        "margin": margin,
        "doubts": doubts,
        "same_period": first[0].span == first[1].span,
        "changed_sides": changes,
        "worse_segments": list(dict.fromkeys(worse)),
        "differences": [asdict(one) for one in differences],
        "insufficient_data": [one for one in dict.fromkeys(segments) if one not in judged],
    }


def _pairs(old: Selection, new: Selection) -> Pairs | None:
    if old.name == new.name:
        return None
    pairs = Pairs.of(_rows(old), _rows(new))
    return pairs if pairs.shares.max() >= _LEAST_PAIRED else None


def _rows(side: Selection) -> pa.Table:
    rows = side.source.rows("pairs", side.name, side.span)
    if side.version == EVERY_VERSION:
        return rows
    versions, index = texts(rows, ["model_version"])
    return rows.filter(np.array([name == side.version for (name,) in versions], bool)[index])


def _estimates(old: Selection, new: Selection, pairs: Pairs | None) -> list[Estimate]:
    if not (pairs and (paired := list(pairs.estimates(old.extent.model.costs)))):
        before, after = _side(old), _side(new)
        if _hides_alerts(before, after):
            raise BaserateError(
                f"{_unlabelled_alerts(before):.0%} of the baseline's alerts never get a label, and "
                f"{_unlabelled_alerts(after):.0%} of the candidate's, which would hide false "
                "alerts. Nothing acts on a shadow model's alerts: if no label means negative for "
                "them too, give it `labels.missing` as a mapping, such as "
                "{allow: negative, review: negative}."
            )
        return list(unpaired_estimates(before, after))
    best = {(one.segment, one.metric): one for one in paired}
    for one in _from_counts(old, new, pairs):
        if (key := (one.segment, one.metric)) not in best or one.error < best[key].error:
            best[key] = one
    return list(best.values())


def _from_counts(old: Selection, new: Selection, pairs: Pairs) -> Iterator[Estimate]:
    """In heavy traffic, the counts of all decisions can say more than the pairs of a sample."""
    if pairs.is_sample and pairs.shares.min() >= _SAME_TRAFFIC:
        last = int(pairs.baseline["ts"].to_numpy()[pairs.is_final].max())
        span = old.span[0], snap(old.extent, last, up=True)
        before, after = (_side(replace(one, span=span)) for one in (old, new))
        if not _hides_alerts(before, after):
            yield from unpaired_estimates(before, after)


def _classes(source: Source, reference: str, period: Period) -> dict[str, Selection]:
    """`MODEL`, `MODEL@VERSION` or a version alone, by `/class`; by "" for a binary model."""
    models = list(dict.fromkeys(one.model_name for one in source.extents.values()))
    name, _, version = reference.partition("@")
    if reference in (*models, *source.extents):
        name, version = reference, ""
    elif not version and len(models) == 1:
        name, version = models[0], reference
    require("model", name, [*models, *source.extents])
    members = [one.name for one in source.extents.values() if name in (one.name, one.model_name)]
    if source.usual_length and not period.has_start:  # Only matured decisions are paired.
        horizon = source.extents[members[0]].model.labels.horizon
        period = replace(period, last=source.usual_length + horizon)
    return {
        one.removeprefix(name): select(source, one, version or EVERY_VERSION, period)
        for one in members
    }


def _aligned(old: Selection, new: Selection) -> tuple[Selection, Selection]:
    """Keep to the time in which both ran, if that is most of the shorter one's."""
    busy = []
    for side in (old, new):
        activity = side.extent.versions[side.version]
        busy.append((max(side.span[0], activity.busy_start), min(side.span[1], activity.busy_end)))
    starts, ends = zip(*busy, strict=True)
    if min(ends) - max(starts) < min(end - start for start, end in busy) / 2:
        return old, new
    coarser = max(old.extent, new.extent, key=lambda one: (one.whole_days_before, one.bucket))
    shared = snap(coarser, max(starts)), snap(coarser, min(ends), up=True)
    return replace(old, span=shared), replace(new, span=shared)


def _side(selection: Selection) -> Side:
    outcomes = {
        segment: selection.outcomes(segment)
        for segment, positives in selection.extent.positives.items()
        if positives >= MIN_LABELS
    }
    return Side(selection.extent.model, outcomes)


def _key(class_suffix: str, segment: str) -> str:
    return f"{class_suffix[1:]}: {segment}" if class_suffix else segment


def _unlabelled_alerts(side: Side) -> float:
    parts = side.outcomes.values()
    unknown = sum(one.alerted_unknown.sum() for one in parts)
    known = sum(one.alerted_positives.sum() + one.alerted_negatives.sum() for one in parts)
    return float(unknown / (unknown + known)) if unknown else 0.0


def _hides_alerts(before: Side, after: Side) -> bool:
    return abs(_unlabelled_alerts(before) - _unlabelled_alerts(after)) > _UNLABELLED_GAP

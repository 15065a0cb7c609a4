"""Two versions, or a model and its shadow, side by side."""

from dataclasses import asdict, replace
from itertools import groupby
from math import floor, log10

from baserate.advice.printing import Result, print_table, say, subject
from baserate.advice.selection import Period, Selection, between, require, select, snap
from baserate.advice.sources import Source
from baserate.engine.figures import EVERY_VERSION
from baserate.errors import BaserateError
from baserate.remedy import compare as statistics
from baserate.remedy.compare import BETTER, GATE, MIN_LABELS, Side

# Past this gap in the share of alerts that never get a label, one side's mistakes are hidden.
_UNLABELLED_GAP = 0.25
# Beyond `all` and the credible differences, the table shows this many segments.
_SHOWN_SEGMENTS = 8
_MOST_DECIMALS = 5


def compare(
    source: Source, baseline: str, candidate: str, period: Period, gate: list[str], tolerance: float
) -> Result:
    for metric in gate:
        require("metric", metric, BETTER)
    old, new = (_classes(source, reference, period) for reference in (baseline, candidate))
    if old.keys() != new.keys():
        raise BaserateError(f"{baseline} and {candidate} do not have the same classes")
    pairs = {name: _aligned(old[name], new[name]) for name in old}
    first = next(iter(pairs.values()))
    if first[0] == first[1]:
        raise BaserateError("the baseline and the candidate are the same decisions")
    before, after = (_side({name: pair[index] for name, pair in pairs.items()}) for index in (0, 1))
    if abs(_unlabelled_alerts(before) - _unlabelled_alerts(after)) > _UNLABELLED_GAP:
        raise BaserateError(
            f"{_unlabelled_alerts(before):.0%} of {baseline}'s alerts never get a label, and "
            f"{_unlabelled_alerts(after):.0%} of {candidate}'s, which would hide false alerts. "
            "Nothing acts on a shadow model's alerts: if no label means negative for them too, "
            "give it `labels.missing` as a mapping, such as {allow: negative, review: negative}."
        )
    comparison = statistics.compare(before, after, gate or GATE, tolerance)
    if not any(one.gates for one in comparison.differences):
        raise BaserateError(
            f"insufficient data: no segment has {MIN_LABELS} labels of each class on both sides, "
            "and a metric to gate on"
        )
    judged = {one.segment for one in comparison.differences}
    segments = [
        _key(name, one)
        for name, pair in pairs.items()
        for side in pair
        for one in side.extent.positives
    ]
    return {
        "baseline": first[0].describe() | {"model": first[0].name.removesuffix(next(iter(pairs)))},
        "candidate": first[1].describe() | {"model": first[1].name.removesuffix(next(iter(pairs)))},
        "same_period": first[0].span == first[1].span,
        "worse_segments": list(dict.fromkeys(one.segment for one in comparison.worse)),
        "differences": [asdict(one) for one in comparison.differences],
        "insufficient_data": [one for one in dict.fromkeys(segments) if one not in judged],
    }


def show(result: Result) -> None:
    for role in ("baseline", "candidate"):
        say(
            f"{role.capitalize()}: {subject(result[role])}, {between(result[role]['window'])}",
            "bold",
        )
    differences = result["differences"]
    segments = list(dict.fromkeys(one["segment"] for one in differences))
    shown = [
        one
        for one in differences
        if one["segment"] in segments[: _SHOWN_SEGMENTS + 1] or one["verdict"] == "worse"
    ]
    parts, rows = ("baseline", "candidate", "change"), []
    for segment, own in groupby(shown, key=lambda one: one["segment"]):
        rows.append([segment])
        for one in own:
            rows.append(
                [f" {one['metric']}", *(_interval(one[part]) for part in parts), _verdict(one)]
            )
    print_table(["", *parts, ""], rows)
    say("With 95% intervals; those of the changes hold together. Only WORSE fails the gate.", "dim")
    if len(shown) < len(differences):
        say(f"{len(differences) - len(shown):,} more rows, none of them worse, are in --json.")
    if thin := result["insufficient_data"]:
        more = f" and {len(thin) - _SHOWN_SEGMENTS:,} more" if len(thin) > _SHOWN_SEGMENTS else ""
        say(f"Insufficient data: {'; '.join(thin[:_SHOWN_SEGMENTS])}{more}.", "yellow")
    if not result["same_period"]:
        say("They ran at different times, so a change in the traffic shows here too.", "yellow")
    if worse := result["worse_segments"]:
        say(f"The candidate is credibly worse in: {'; '.join(worse)}.", "bold red")
    else:
        say(
            f"The candidate is credibly worse in none of {len(segments):,} judged segments.",
            "bold green",
        )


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


def _side(classes: dict[str, Selection]) -> Side:
    outcomes = {
        _key(name, segment): selection.outcomes(segment)
        for name, selection in classes.items()
        for segment, positives in selection.extent.positives.items()
        if positives >= MIN_LABELS
    }
    return Side(next(iter(classes.values())).extent.model, outcomes)


def _key(class_suffix: str, segment: str) -> str:
    return f"{class_suffix[1:]}: {segment}" if class_suffix else segment


def _unlabelled_alerts(side: Side) -> float:
    parts = side.outcomes.values()
    unknown = sum(one.alerted_unknown.sum() for one in parts)
    known = sum(one.alerted_positives.sum() + one.alerted_negatives.sum() for one in parts)
    return float(unknown / (unknown + known)) if unknown else 0.0


def _interval(figure: Result) -> str:
    value = figure["value"]
    margin = max(figure["high"] - value, value - figure["low"])
    # Two digits of the margin are all that mean anything.
    decimals = min(max(1 - floor(log10(margin)), 0), _MOST_DECIMALS) if margin > 0 else 3
    return f"{value:,.{decimals}f}±{margin:,.{decimals}f}"


def _verdict(difference: Result) -> str:
    verdict: str = difference["verdict"]
    if verdict == "worse" and difference["gates"]:
        return "WORSE"
    return verdict if verdict in ("better", "worse") else ""

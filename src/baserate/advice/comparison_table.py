"""What `baserate compare` prints."""

from itertools import groupby
from math import floor, log10

from baserate.advice.printing import Result, percent, print_table, say, subject
from baserate.advice.selection import between

# Beyond `all` and the credible differences, the table shows this many segments.
_SHOWN_SEGMENTS = 8
_MOST_DECIMALS = 5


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
            figures = [_interval(one[part]) for part in parts]
            rows.append([f" {one['metric']}", *figures, _most_loss(one), _verdict(one)])
    print_table(["", *parts, "loss at most", ""], rows)
    say("With 95% intervals; those of the changes hold together. WORSE fails the gate.", "dim")
    if len(shown) < len(differences):
        say(f"{len(differences) - len(shown):,} more rows, none of them worse, are in --json.")
    if thin := result["insufficient_data"]:
        more = f" and {len(thin) - _SHOWN_SEGMENTS:,} more" if len(thin) > _SHOWN_SEGMENTS else ""
        say(f"Insufficient data: {'; '.join(thin[:_SHOWN_SEGMENTS])}{more}.", "yellow")
    if not result["same_period"]:
        say("They ran at different times, so a change in the traffic shows here too.", "yellow")
    for one in result["changed_sides"]:
        say(_changed_sides(one))
    if not any(one["paired"] for one in differences):
        why = "Too few have matured" if result["changed_sides"] else "Too few ids are in common"
        say(f"The decisions are not paired. {why}.", "yellow")
    margin = f"a margin of {percent(result['margin'])}"
    if worse := result["worse_segments"]:
        say(f"The candidate is credibly worse in: {'; '.join(worse)}.", "bold red")
    elif doubts := result["doubts"]:
        say(f"The data cannot say, at {margin}: {'; '.join(doubts)}.", "bold yellow")
    else:
        say(
            f"The candidate is no worse, within {margin}, and credibly worse in none of "
            f"{len(segments):,} judged segments.",
            "bold green",
        )


def _changed_sides(counts: Result) -> str:
    where = "" if counts["segment"] == "all" else f" in {counts['segment']}"
    return (
        f"Of {'about ' * counts['sampled']}{counts['decisions']:,} decisions in common{where}, "
        f"{counts['newly_alerted']:,} would newly alert ({counts['newly_caught']:,} known "
        f"positives), and {counts['no_longer_alerted']:,} no longer ({counts['newly_missed']:,})."
    )


def _most_loss(difference: Result) -> str:
    baseline = difference["baseline"]["value"]
    return percent(max(difference["loss_at_most"], 0) / baseline if baseline else None)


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

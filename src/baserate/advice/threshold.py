"""The threshold that a policy calls for, beside the current operating point and the whole curve."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from baserate.advice.printing import Result, number, percent, print_table, say, subject
from baserate.advice.selection import Selection, between, times
from baserate.config import Model
from baserate.config.policy import Policy
from baserate.config.problems import explain
from baserate.errors import BaserateError
from baserate.remedy.confirmation import MIN_POSITIVES, confirm, has_enough_labels
from baserate.remedy.curve import curve_rows
from baserate.remedy.thresholds import choose_threshold, current_figures

# The table shows the curve where recall reaches each of these; --json has all of it.
_SHOWN_RECALLS = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)


def with_options(
    model: Model, policy: dict[str, Any], costs: dict[str, Any], beta: float | None
) -> Model:
    """Options override the configuration. Another goal drops the configured limits too."""

    def given(options: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in options.items() if value is not None}

    configured = model.policy or Policy()
    kept = configured.model_dump() if policy["goal"] in (None, configured.goal) else {}
    changes = {"policy": kept | given(policy), "costs": model.costs.model_dump() | given(costs)}
    settings = {name: getattr(model, name) for name in model.model_fields_set}
    try:
        return Model.model_validate(settings | changes | given({"beta": beta}))
    except ValidationError as error:
        raise BaserateError("; ".join(what for _, what in explain(error, changes))) from None


def confirmed_threshold(
    selection: Selection, segment: str, model: Model, split: int | None
) -> Result:
    """Chosen on the earlier part. If either part has too few labels, on the whole, unconfirmed."""
    halves = selection.halves(split) or ()
    parts = [selection.outcomes(segment, span) for span in halves]
    if not (halves and all(map(has_enough_labels, parts))):
        return threshold(selection, segment, model)
    result = threshold(replace(selection, span=halves[0]), segment, model)
    if choice := choose_threshold(parts[0], model, model.policy or Policy()):
        confirmation = confirm(choice, parts[0], parts[1], model)
        result["confirmation"] = {"window": times(halves[1])} | asdict(confirmation)
    return result


def threshold(selection: Selection, segment: str, model: Model) -> Result:
    outcomes, policy = selection.outcomes(segment), model.policy or Policy()
    decisions = outcomes.positives.sum() + outcomes.negatives.sum() + outcomes.unknown.sum()
    if decisions <= 0:
        raise BaserateError(f"{segment} has no decisions in that period")
    if not (outcomes.known_share or model.score.is_probability):
        raise BaserateError("insufficient data: scores that are not probabilities need labels")
    choice = choose_threshold(outcomes, model, policy)
    return selection.describe() | {
        "segment": segment,
        "policy": {"goal": policy.goal} | policy.model_dump(exclude_defaults=True),
        "known_share": outcomes.known_share,
        "never_labelled_share": float(outcomes.unknown.sum() / decisions),
        "feasible": choice is not None,
        "threshold": choice.threshold if choice else None,
        "chosen": choice.figures if choice else None,
        "actions": [asdict(band) for band in choice.actions] if choice else [],
        "current": current_figures(outcomes, model),
        "curve": curve_rows(outcomes, model),
        "confirmation": None,
    }


def show(result: Result) -> None:
    policy = ", ".join(
        f"{key} {value}" for key, value in result["policy"].items() if key != "actions"
    )
    say(f"{subject(result)}, {between(result['window'])}: {policy}", "bold")
    rows = [["", _threshold(row["threshold"]), *_cells(row)] for row in _landmarks(result["curve"])]
    rows.append(["current", "", *_cells(result["current"])])
    if result["feasible"]:
        rows.append(["chosen", _threshold(result["threshold"]), *_cells(result["chosen"])])
    if later := result["confirmation"]:
        rows += [[f"{name}, later", "", *_cells(later[name])] for name in ("current", "chosen")]
    headers = [
        "",
        "threshold",
        "recall",
        "precision",
        "FPR",
        "F-beta",
        "alerts/day",
        "cost/day",
    ]
    # A cost matrix prices its own plan, and the curve's two-action costs would not compare.
    shown = -1 if result["policy"]["goal"] == "cost_matrix" else None
    print_table(headers[:shown], [row[:shown] for row in rows])
    say(f"{percent(result['known_share'])} of the expected positives are labelled so far.")
    if result["never_labelled_share"] >= 0.001:
        say(
            f"{percent(result['never_labelled_share'])} of the decisions never get a label. Their "
            "outcomes are extrapolated from the labelled ones' scores.",
            "yellow",
        )
    if not result["feasible"]:
        say("There is no feasible threshold.", "bold red")
    elif result["actions"]:
        print_table(
            ["action", "from score", "decisions a day"],
            [
                [band["action"], _threshold(band["threshold"]), number(band["decisions_per_day"])]
                for band in result["actions"]
            ],
        )
        say(f"These actions cost {number(result['chosen']['cost_per_day'])} a day.", "bold green")
    elif result["threshold"] is None:
        say("Alert on nothing.", "bold green")
    else:
        say(f"Alert on scores of {result['threshold']:.6g} or more.", "bold green")
    if later and later["holds"]:
        say(f"Confirmed on the later decisions, {between(later['window'])}.", "bold green")
    elif later:
        say(f"It fails later, {between(later['window'])}. {later['reason']}", "bold red")
    elif result["feasible"]:
        say(
            f"It is not confirmed on later decisions, which takes {MIN_POSITIVES} labelled "
            "positives on each side of --split.",
            "yellow",
        )


def _landmarks(curve: list[Result]) -> list[Result]:
    missed = np.array([1 - (row["recall"] or 0) for row in curve])
    reached = np.searchsorted(missed, 1 - np.array(_SHOWN_RECALLS), side="right") - 1
    return [curve[index] for index in sorted({*reached.clip(0).tolist(), len(curve) - 1})]


def _threshold(value: float | None) -> str:
    return "never" if value is None else number(value)


def _cells(figures: Result) -> list[str]:
    return [
        *(percent(figures[name]) for name in ("recall", "precision", "fpr")),
        *(number(figures[name]) for name in ("f_beta", "alerts_per_day", "cost_per_day")),
    ]

"""A calibrator fitted on the earlier part of a period and judged on the later."""

from baserate.advice.printing import Result, number, percent, print_table, say, subject
from baserate.advice.selection import Selection, between, times
from baserate.errors import BaserateError
from baserate.remedy.calibration import Trial, choose_calibrator, try_candidates, try_unchanged
from baserate.remedy.thresholds import current_threshold


def calibrate(selection: Selection, segment: str, split: int | None = None) -> Result:
    model = selection.extent.model
    if not (halves := selection.halves(split)):
        raise BaserateError(
            f"the decisions {between(times(selection.span))} cannot be split into an earlier "
            "part to fit on and a later part to judge on"
        )
    earlier, later = (selection.outcomes(segment, span) for span in halves)
    for part, outcomes in (("earlier", earlier), ("later", later)):
        if not (outcomes.known_share and outcomes.negatives.any()):
            raise BaserateError(
                f"insufficient data: the {part} part of the period needs labels of both classes. "
                "Choose other times with --from, --split and --to."
            )
        if model.raw_score and not outcomes.raw:
            raise BaserateError(
                f"too many decisions in the {part} part of the period have no `raw_score`. "
                "Log it with every decision, or choose later times with --from."
            )
    fix = choose_calibrator(earlier, later, model.score, model.raw_score)
    trials = try_candidates(earlier, later, model.raw_score)
    threshold = current_threshold(later, model)
    is_probability = model.score.is_probability
    unchanged = try_unchanged(earlier, later, model.score)
    return selection.describe() | {
        "segment": segment,
        "fitted_on": times(halves[0]),
        "judged_on": times(halves[1]),
        "known_share": later.known_share,
        "trials": [
            _row("unchanged" if is_probability else "base rate", unchanged),
            *(_row(candidate.method, trial) for candidate, trial in trials),
        ],
        "calibrator": fix.calibrator if fix else None,
        "evidence": fix.evidence if fix else {},
        "old_threshold": threshold,
        "threshold": fix.carry_threshold(threshold) if fix and threshold is not None else None,
    }


def show(result: Result) -> None:
    say(subject(result), "bold")
    say(f"Fitted {between(result['fitted_on'])}, and judged {between(result['judged_on'])}.")
    calibrator = result["calibrator"] or {}
    first = result["trials"][0]["log_loss"]
    print_table(
        ["method", "log loss", "saved", "calibration error", ""],
        [
            [
                trial["method"],
                number(trial["log_loss"]),
                f"{1 - trial['log_loss'] / first:.1%}",
                number(trial["calibration_error"]),
                "chosen" if trial["method"] == calibrator.get("method") else "",
            ]
            for trial in result["trials"]
        ],
    )
    say(f"{percent(result['known_share'])} of the later part's positives are labelled so far.")
    if not calibrator:
        say("No calibrator gains credibly and materially on the later part.", "bold")
        return
    parameters = "".join(
        f", {name.replace('_', ' ')} {number(value)}"
        for name, value in calibrator.items()
        if isinstance(value, float)
    )
    say(f"Use the {calibrator['method']} calibrator{parameters}; --json prints it.", "bold green")
    if calibrator.get("input") == "raw_score":
        say("It takes raw_score, and replaces the calibrator that is serving.")
    if result["threshold"] is not None:
        old, new = number(result["old_threshold"]), number(result["threshold"])
        say(f"A threshold of {new} on the new scores alerts as {old} does now.")


def _row(method: str, trial: Trial) -> Result:
    return {
        "method": method,
        "log_loss": trial.log_loss,
        "calibration_error": trial.calibration_error,
    }

"""The data that the browser draws for one model. Times are milliseconds, and undefined is null."""

from datetime import datetime

from baserate.arrays import ratio
from baserate.config.rules import MATURED
from baserate.engine.figures import Figures
from baserate.outputs.intervals import with_shown_intervals
from baserate.outputs.report.columns import HEADLINE, Data, columns, rounded, shown_estimates
from baserate.outputs.report.history import history
from baserate.outputs.report.summary import has_reference_period, incidents_of, shows_approvals
from baserate.outputs.report.words import BASES, spaced, window_title
from baserate.outputs.segments import longest_window, segment_rows, worst_first
from baserate.remedy.curve import threshold_curve
from baserate.remedy.thresholds import current_figures

_CHARTED_FEATURES = 6
_CHARTED_VINTAGES = 12


def chart_data(figures: Figures, charted_segments: int) -> Data:
    window, status = longest_window(figures), figures.status
    ranked = [name for name in worst_first(figures) if name != "all"]
    reference = status.reference_start, status.reference_end
    return {
        "history": history(figures, ["all", *ranked[: charted_segments - 1]]),
        "reference": [*map(_milliseconds, reference)] if has_reference_period(status) else None,
        "matureBefore": figures.view.mature_before // 1000,
        "incidents": _marks(figures),
        "notes": [
            {"at": _milliseconds(one.start), "text": f"{one.note} ({one.by})"}
            for one in figures.commands.notes
        ],
        "segments": _segments(figures, window, ranked),
        "isProbability": figures.classifier.model.score.is_probability,
        "curves": {
            window_title(name): _curves(figures, name) for name in dict.fromkeys((window, MATURED))
        },
        "features": _features(figures, window),
        "vintages": _vintages(figures) if shows_approvals(figures) else [],
        "delay": [
            {"name": f"{label}s, {action}"} | columns(rows, ["age_hours", "share"])
            for (action, label), rows in figures.delay_curve().groupby(["action", "class"])
        ],
    }


def _marks(figures: Figures) -> list[Data]:
    return [
        {
            "at": _milliseconds(line.at),
            "kind": spaced(one.verdict.kind) + ("" if line is one.first else ", much worse,"),
            "segment": one.verdict.segment,
            "severity": one.verdict.severity,
        }
        for one in incidents_of(figures, [])
        for line in (one.first, *one.escalations)
    ]


def _segments(figures: Figures, window: str, ranked: list[str]) -> Data:
    rows = with_shown_intervals(segment_rows(figures, window).reindex(ranked), HEADLINE)
    verdicts = dict.fromkeys(figures.status.judged_segments, ("fine", "no incident"))
    for one in sorted(figures.incidents, key=lambda one: one.severity == "page"):
        verdicts[one.segment] = one.severity, spaced(one.kind)
    return (
        {
            "name": ranked,
            "verdict": [verdicts.get(name, ("unknown", "insufficient data")) for name in ranked],
            "basis": [BASES.get(basis, ("",))[0] for basis in rows["estimate_basis"]],
        }
        | columns(rows, ["decisions", "alert_rate", "label_coverage"])
        | shown_estimates(rows)
    )


def _curves(figures: Figures, window: str) -> Data:
    model, outcomes = figures.classifier.model, figures.outcomes(window)
    bins = figures.reliability(window)
    data: Data = {
        "isMature": window == MATURED,
        "reliability": columns(bins, list(bins.columns)),
        "thresholds": None,
    }
    positives, negatives = outcomes.positives.sum(), outcomes.negatives.sum()
    if positives >= 1 and negatives >= 1:
        curve = threshold_curve(outcomes, model)
        names = "recall", "precision", "alerts_per_day", "cost_per_day"
        # The last way alerts on nothing, and has no threshold to be drawn at.
        data["thresholds"] = {name: rounded(curve.figure(name)[:-1]) for name in names} | {
            "threshold": rounded(model.score.from_unit(outcomes.lower)),
            "current": current_figures(outcomes, model),
        }
    return data


def _vintages(figures: Figures) -> list[Data]:
    drawn = ["age_days", "bad_rate", "bad_rate_estimate", "bad_rate_low", "bad_rate_high"]
    months = list(figures.vintages().groupby("vintage"))[-_CHARTED_VINTAGES:]
    return [{"name": name} | columns(rows, drawn) for name, rows in months]


def _features(figures: Figures, window: str) -> list[Data]:
    """Those that an open incident names, then the furthest from the reference."""
    drift = figures.feature_drift(window).dropna(subset="psi").set_index("feature")
    # Concept shift names the features whose meaning changed, which need not have moved.
    moves = [one for one in figures.incidents if one.kind != "concept_shift"]
    named = [name for one in moves for name in one.features if name in drift.index]
    names = dict.fromkeys([*named, *drift.index])
    shown = [name for name in names if name not in figures.status.always_null_features]
    distributions, features = figures.distributions(window), []
    for name in shown[:_CHARTED_FEATURES]:
        one = distributions[name]
        used = one.reference + one.current > 0
        features.append(
            {
                "name": name,
                "named": name in named,
                "bins": [bin for bin, is_used in zip(one.bins, used, strict=True) if is_used],
                "reference": rounded(ratio(one.reference, one.reference.sum())[used]),
                "current": rounded(ratio(one.current, one.current.sum())[used]),
            }
            | one.distances()
        )
    return features


def _milliseconds(moment: datetime | None) -> float | None:
    return moment.timestamp() * 1000 if moment else None

"""Charts of one window: calibration, features, label delay and vintages."""

from itertools import cycle

import numpy as np

from baserate.arrays import ratio
from baserate.config.rules import MATURED
from baserate.engine.figures import Figures
from baserate.outputs.report.charts.style import (
    COLOURS,
    PERCENT,
    Chart,
    Tone,
    band,
    colour,
    guide,
    plain,
    stroke,
    titled,
)
from baserate.outputs.report.columns import Data, rounded
from baserate.outputs.report.words import number, percent
from baserate.quality.distributions import Distribution

_CHARTED_FEATURES = 6
_CHARTED_VINTAGES = 12
_LONGEST_TICK = 12
_HOURS_UP_TO = 72
# Where negatives show only at the horizon, a younger bin would read as 100% positive.
_SETTLED_SHARE = 0.9
_LEGEND = {"showlegend": True, "hovermode": "x unified"}


def reliability_chart(figures: Figures, window: str) -> Chart:
    title, bins = "Reliability", figures.reliability(window)
    if not figures.classifier.model.score.is_probability:
        return Chart(title, help="The scores are not probabilities, so calibration is withheld.")
    # Logarithmic axes resolve rare events, but have no place for a bin without positives.
    bins = bins[(bins["positives"] > 0) & (bins["mean_score"] > 0)]
    if bins.empty:
        return Chart(title, help="No positives are known in this window.")
    known = bins[bins["counted"] >= _SETTLED_SHARE * bins["decisions"] * (window != MATURED)]
    scores, rates, rate = (
        bins["mean_score_estimate"],
        bins["positive_rate_estimate"],
        "positive_rate",
    )
    least = float(np.nanmin([scores.min(), rates[rates > 0].min(), 0.2])) / 2.5
    dots = {
        "x": rounded(known["mean_score"]),
        "y": rounded(known[rate]),
        "mode": "markers",
        "marker": {"size": rounded(4 + 1.6 * np.log10(known["counted"])), "color": colour("grey")},
        "error_y": {
            "array": rounded(known[f"{rate}_ci_high"] - known[rate]),
            "arrayminus": rounded(known[rate] - known[f"{rate}_ci_low"]),
            "color": colour("grey"),
            "thickness": 1,
            "width": 0,
        },
        "text": known["positives"]
        .map(number)
        .str.cat(known["counted"].map(number), " of ")
        .tolist()
        if len(known)
        else [],
        "hovertemplate": "score %{x}, positive %{y}<br>%{text} known<extra></extra>",
    }
    line = {"x": rounded(scores), "y": rounded(rates)} | stroke("estimate")
    line["hovertemplate"] = "score %{x}, estimated positive %{y}<extra></extra>"
    axis = PERCENT | {"type": "log", "range": [float(np.log10(least)), 0.08], "dtick": 1}
    return Chart(
        title,
        "on the diagonal is calibrated",
        [guide([least, 1], [least, 1]), dots, line],
        {"xaxis": axis | titled("mean score"), "yaxis": axis | titled("positive rate")},
        "The line allows for labels to come. Dots are bins whose labels are in, sized by count, "
        "with 95% intervals for the model.",
    )


def feature_charts(figures: Figures, window: str) -> list[Chart]:
    """Those that an open incident names, then the furthest from the reference."""
    drifting = figures.feature_drift(window).dropna(subset="psi")["feature"].tolist()
    # Concept shift names the features whose meaning changed, which need not have moved.
    moves = [one for one in figures.incidents if one.kind != "concept_shift"]
    named = [name for one in moves for name in one.features if name in drifting]
    names = dict.fromkeys([*named, *drifting])
    shown = [name for name in names if name not in figures.status.always_null_features]
    distributions = figures.distributions(window)
    return [
        _feature_chart(name, "in an open incident" * (name in named), distributions[name])
        for name in shown[:_CHARTED_FEATURES]
    ]


def _feature_chart(name: str, subtitle: str, feature: Distribution) -> Chart:
    used = np.flatnonzero(feature.reference + feature.current > 0)
    bins, distances = [feature.bins[bin] for bin in used], feature.distances()
    sides: dict[str, tuple[Tone, np.ndarray]] = {
        "reference": ("grey", feature.reference),
        "now": ("estimate", feature.current),
    }
    # By position, as two bins may have the same short name.
    bars = [
        {
            "type": "bar",
            "name": side,
            "y": rounded(ratio(counts, counts.sum())[used]),
            "marker": {"color": colour(tone), "line": {"width": 0}},
            "customdata": [*map(plain, bins)],
            "hovertemplate": "%{customdata}: %{y}",
        }
        for side, (tone, counts) in sides.items()
    ]
    ticks = [one if len(one) <= _LONGEST_TICK else f"{one[: _LONGEST_TICK - 1]}…" for one in bins]
    across = {"tickvals": [*range(len(bins))], "ticktext": [*map(plain, ticks)], "showgrid": False}
    return Chart(
        name,
        subtitle,
        bars,
        {"xaxis": across | {"tickangle": -40 * (len(bins) > 5)}, "yaxis": PERCENT | {"nticks": 5}},
        f"PSI {distances['psi']:.3f}, Jensen-Shannon {distances['jensen_shannon']:.3f}",
    )


def delay_chart(figures: Figures) -> Chart:
    title, curves = "Label delay", figures.delay_curve()
    if curves.empty:
        return Chart(title, help="No delay has been learned yet.")
    unit, hours = ("days", 24) if curves["age_hours"].max() > _HOURS_UP_TO else ("hours", 1)
    traces = [
        {"x": rounded(rows["age_hours"] / hours), "y": rounded(rows["share"])}
        | {"name": plain(f"{label}s, {action}")}
        | stroke(tone, dash="dot" if label == "negative" else "solid")
        for tone, (action, own) in zip(cycle(COLOURS), curves.groupby("action"))
        for label, rows in own.groupby("class")
    ]
    layout: Data = {
        "xaxis": {"rangemode": "tozero", "hoverformat": ".3~r"}
        | titled(f"{unit} since the decision"),
        "yaxis": PERCENT | {"range": [0, 1.04]},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
    }
    return Chart(title, "share labelled, by class and action", traces, layout | _LEGEND)


def vintage_chart(figures: Figures) -> Chart:
    title, months = "Vintages", list(figures.vintages().groupby("vintage"))[::-1]
    if not months:
        return Chart(title, help="No approval has an outcome to come.")
    traces: list[Data] = []
    for back, (tone, (name, rows)) in enumerate(zip(cycle(COLOURS), months[:_CHARTED_VINTAGES])):
        strength = 1 if back < len(COLOURS) else 1 / 3
        place = {"x": rounded(rows["age_days"]), "name": name, "legendgroup": name}
        low, high = rounded(rows["bad_rate_low"]), rounded(rows["bad_rate_high"])
        forecast = {
            "y": rounded(rows["bad_rate_estimate"]),
            "text": [
                f"(final count {percent(one)} to {percent(other)})" * (one != other)
                for one, other in zip(low, high, strict=True)
            ],
            "hovertemplate": "%{y} %{text}",
            "showlegend": False,
        }
        so_far = {"y": rounded(rows["bad_rate"]), "hoverinfo": "skip"}
        traces += band(place, low, high, colour(tone, 0.1 * strength))
        traces.append(place | forecast | stroke(tone, 1.5, strength, dash="dot"))
        traces.append(place | so_far | stroke(tone, 2, strength))
    layout = {
        "xaxis": {"rangemode": "tozero"} | titled("days since the decision"),
        "yaxis": PERCENT | {"rangemode": "tozero"},
        "legend": {"traceorder": "normal"},
    }
    help = "Dotted lines are forecasts, with 95% intervals for the final count."
    return Chart(title, "share gone bad, by month of decision", traces, layout | _LEGEND, help)

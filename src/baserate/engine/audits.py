"""Drawing an audit from a classifier's rows, and what its labels then show."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from baserate.config.time import DAY, format_duration, to_datetime
from baserate.counts.sample import UNLABELLED
from baserate.engine.figures import EVERY_VERSION, Figures
from baserate.errors import BaserateError
from baserate.events.batches import take
from baserate.events.tickets import ANSWER, TICKET, Ticket, write_ticket
from baserate.remedy.audit import as_typical_probabilities, chances, systematic_sample
from baserate.remedy.export import INSTANT

# A monitor forgets a decision after `labels.keep`, and people need this long to label it.
_TIME_TO_LABEL = 2 * DAY
_REPORTED = [
    f"{figure}_{part}"
    for figure in ("recall", "precision", "positive_rate")
    for part in ("estimate", "low", "high")
]


def draw_audit(figures: Figures, start: int, end: int, count: int) -> pa.Table:
    """From the period's whole, matured days. Its metadata has `due` if the labels have a deadline.

    Labels that are still to come, or an earlier audit's, would stand for the same positives again.
    """
    view, labels = figures.view, figures.view.model.labels
    if count < 1:
        raise BaserateError("an audit needs at least one decision")
    # Only a finite input that is not stored keeps its ids for good.
    forgets = bool(view.counts.sample.expired_on or not view.counts.input_ends)
    first = -(-max(start, forgets * (view.clock - labels.keep + _TIME_TO_LABEL)) // DAY) * DAY
    # Before any label nothing matures, but then none is awaited either.
    last = min(end, view.mature_before or view.clock - labels.horizon) // DAY * DAY
    rows = view.sampled_outcomes(first, last)
    days = rows["ts"].to_numpy() // DAY
    is_open = (rows["label"].to_numpy() == UNLABELLED) & rows["id"].is_valid().to_numpy()
    pool = np.flatnonzero(is_open & ~np.isin(days, view.weighted_days(first, last)))
    if not len(pool):
        needed = format_duration(-(-labels.horizon // DAY) * DAY + _TIME_TO_LABEL + 2 * DAY)
        raise BaserateError(
            "there is nothing to audit: it takes unlabelled decisions of whole days that are past "
            f"labels.horizon ({format_duration(labels.horizon)}) and have had no audit."
            + forgets
            * f" A monitor also needs `labels.keep` to be {needed} or more."
        )
    rows = take(rows.select(["key", "id", "ts", "score", "weight"]), pool)
    scores, weights = rows["score"].to_numpy(), rows["weight"].to_numpy()
    if view.model.score.kind == "ranking":
        scores = as_typical_probabilities(scores, weights)
    # In this order, each day and each range of scores gets its share.
    order = np.lexsort((rows["key"].to_numpy(), scores, days[pool]))
    chance = chances(scores[order], weights[order], count)
    # The same rows give the same audit, so one that is drawn twice is not counted twice.
    random = np.random.default_rng(int(rows["key"].to_numpy().sum()))
    drawn = systematic_sample(chance, random.random())
    rows = take(rows, order[drawn]).append_column("chance", [chance[drawn]])
    table = _with_tickets(rows.sort_by([("ts", "ascending"), ("key", "ascending")]), figures)
    due = to_datetime(days[pool].min() * DAY + labels.keep)
    return table.replace_schema_metadata({"due": f"{due:%Y-%m-%d %H:%M} UTC"} if forgets else None)


def audit_result(figures: Figures, start: int, end: int) -> dict[str, Any]:
    """The estimates for the period's latest run of audited days."""
    days = figures.view.weighted_days(start, end)
    if not len(days):
        raise BaserateError(f"{figures.classifier.name} has no audit's labels in that period")
    first = days[np.flatnonzero(np.diff(days, prepend=-2) > 1)[-1]]
    span = int(first * DAY), int((days[-1] + 1) * DAY)
    table = figures.between(*span)
    row = table[(table["segment"] == "all") & (table["model_version"] == EVERY_VERSION)].iloc[0]
    return {
        "model": figures.classifier.name,
        "window": [f"{to_datetime(time):%Y-%m-%dT%H:%M:%SZ}" for time in span],
    } | {name: None if math.isnan(row[name]) else float(row[name]) for name in _REPORTED}


def _with_tickets(rows: pa.Table, figures: Figures) -> pa.Table:
    propensities = rows["chance"].to_numpy() / rows["weight"].to_numpy()
    tickets = [
        write_ticket(Ticket(figures.classifier.model_name, id, to_datetime(ts).isoformat(), chance))
        for id, ts, chance in zip(
            rows["id"].to_pylist(), rows["ts"].to_pylist(), propensities.tolist(), strict=True
        )
    ]
    return pa.table(
        {
            "id": rows["id"],
            "ts": rows["ts"].cast(INSTANT),
            "score": figures.view.model.score.from_unit(rows["score"].to_numpy()),
            "propensity": propensities,
            ANSWER: pa.nulls(len(rows), pa.string()),
            TICKET: tickets,
        }
    )

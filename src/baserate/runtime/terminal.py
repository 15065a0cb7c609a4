"""A replay's progress bar and closing summary."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from rich.padding import Padding
from rich.progress import Progress as Bar
from rich.table import Table

from baserate.config.rules import MATURED
from baserate.console import Console
from baserate.engine.figures import EVERY_VERSION, Figures
from baserate.outputs.intervals import BOUNDS, MODEL, with_shown_intervals
from baserate.runtime.replay import Progress, Replayed

# The summary lists this many incidents, pages first; the report and alerts.jsonl have them all.
_SHOWN_INCIDENTS = 12
_FIGURES = {"positive_rate": "positive rate", "precision": "precision", "recall": "recall"}


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total or None
        )


def print_summary(replayed: Replayed, out: Path) -> None:
    console = Console()
    for name, figures in replayed.playback.figures.items():
        _print_model(console, figures)
        _print_incidents(console, replayed, name)
    for key, count in replayed.refusals.counts.most_common():
        first = replayed.refusals.first[key]
        example = f"first at {first.source}:{first.position}: {first.detail}"
        console.print(
            f"Refused {count:,} {first.input} ({first.reason}), {example}", style="yellow"
        )
    if replayed.kept:
        for name, count in replayed.kept.undelivered.items():
            console.print(
                f"Webhook {name} is owed {count:,}; the next run tries again.", style="red"
            )
    console.print(f"Results are in {out}; open {out / 'report.html'}")


def _print_model(console: Console, figures: Figures) -> None:
    status, name = figures.status, figures.classifier.name
    totals = dict(status.totals)
    if status.start is None:
        console.print(f"{name}: no decisions\n", style="bold")
        return
    console.print(
        f"{name}: {totals.pop('decisions', 0):,} decisions and {totals.pop('joined_labels', 0):,} "
        f"labels, {status.start:%Y-%m-%d} to {status.clock:%Y-%m-%d}",
        style="bold",
    )
    totals |= {
        "labels": 0,
        "labels_still_waiting": status.waiting_labels,
        "labels_for_no_decision": status.orphan_labels,
    }
    if oddities := [
        f"{count:,} {what.replace('_', ' ')}" for what, count in sorted(totals.items()) if count
    ]:
        console.print(f"Also counted: {', '.join(oddities)}.")
    if status.always_null_features:
        console.print(f"Always null: {', '.join(status.always_null_features)}.", style="yellow")
    for segment in status.always_missing_segments:
        console.print(f"Every decision is in {segment}: is the field's name right?", style="yellow")
    if not figures.daily()["alerts"].any():
        actions = ", ".join(figures.classifier.model.alert_actions)
        console.print(f"No decision has an action in alert_actions ({actions}).", style="yellow")
    if status.reference == "waiting":
        console.print(
            "Insufficient data for a reference, so no shift was looked for.", style="yellow"
        )
    elif status.reference == "learning":
        console.print(
            f"The reference is {status.reference_progress:.0%} complete, so verdicts are cautious."
        )

    table = Table("window", "decisions", "labelled", *_FIGURES.values(), box=None)
    windows = figures.windows()
    rows = windows[(windows["segment"] == "all") & (windows["model_version"] == EVERY_VERSION)]
    rows = with_shown_intervals(rows, list(_FIGURES))
    by_window = {row["window"]: row for row in rows.to_dict("records")}
    for window in (window for window in figures.spans if window in by_window):
        row = by_window[window]
        title = "matured week" if window == MATURED else f"last {window}"
        table.add_row(
            title,
            f"{row['decisions']:,}",
            f"{row['label_coverage']:.0%}",
            *(_estimate(row, name) for name in _FIGURES),
        )
    console.print(table)
    console.print(
        "Rates are what the window will show once its labels are in. A 95% interval (so) is for "
        "that final count. Where little is pending, it is for the model [so].",
        style="dim",
    )
    console.print(f"The monitor's own record: {figures.record.summary}\n")


def _estimate(row: dict[Any, Any], name: str) -> str:
    parts = "estimate", "shown_low", "shown_high"
    estimate, low, high = (100 * row[f"{name}_{part}"] for part in parts)
    if pd.isna(low):
        return "undefined"
    interval, about = f"{low:.3g}-{high:.3g}", row[f"{name}_about"]
    if pd.isna(estimate):
        return f"bounds {interval}%"
    forms = {MODEL: f"[{interval}]", BOUNDS: f"(bounds {interval})"}
    return f"{estimate:.3g}% {forms.get(about, f'({interval})')}"


def _print_incidents(console: Console, replayed: Replayed, model: str) -> None:
    playback = replayed.playback
    latest = {alert.id: alert for alert in playback.alerts if alert.model == model}
    opened = {alert.id: alert.at for alert in playback.alerts if alert.status == "firing"}
    console.print(f"{len(latest) or 'No'} incident{'' if len(latest) == 1 else 's'}", style="bold")
    shown = sorted(
        latest.values(), key=lambda alert: (alert.severity != "page", -opened[alert.id].timestamp())
    )
    for alert in sorted(shown[:_SHOWN_INCIDENTS], key=lambda alert: opened[alert.id]):
        state = f"resolved {alert.at:%d %b}" if alert.status == "resolved" else "open"
        if mark := playback.figures[model].record.mark_of(alert.id):
            state += f", {mark.outcome}"
        style = "red" if alert.severity == "page" else "yellow"
        console.print(
            f"  {opened[alert.id]:%d %b %H:%M}  {alert.kind} ({alert.severity}, {state})",
            style=style,
        )
        console.print(Padding(alert.summary, (0, 4), expand=False))
        for trigger in (one for one in playback.triggers if one.incident == alert.id):
            console.print(Padding(trigger.summary, (0, 4), expand=False), style="green")
    if len(shown) > _SHOWN_INCIDENTS:
        console.print(f"  and {len(shown) - _SHOWN_INCIDENTS} more")
    console.print()

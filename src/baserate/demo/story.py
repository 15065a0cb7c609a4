"""`baserate demo`: replays a stream with planted shifts, and sets them beside what was found."""

from collections.abc import Sequence
from datetime import timedelta
from math import inf
from pathlib import Path

from baserate.config.time import to_datetime
from baserate.console import Console
from baserate.demo.shifts import ConceptShift, CovariateShift, LabelStall, PriorShift, Shift
from baserate.demo.simulation import Stream, simulate
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.remedy.trigger import Trigger
from baserate.runtime.replay import replay
from baserate.runtime.terminal import progress_bar

DAYS, PER_DAY = 63, 8_000
SHIFTS = (
    CovariateShift(30, 35),
    LabelStall(38, 40),
    PriorShift(44, segment="region=eu"),
    ConceptShift(53, segment="region=us"),
)


def tell(out: Path, seed: int) -> None:
    console = Console(soft_wrap=True)
    stream, folder = simulate(DAYS, PER_DAY, shifts=SHIFTS, seed=seed), out / "input"
    console.print(
        f"Replaying {len(stream.decisions):,} simulated payments over {DAYS} days, with "
        f"{len(stream.labels):,} labels that come up to a week late.\n"
    )
    try:
        decisions, labels = map(str, stream.write(folder))
    except OSError as error:
        raise BaserateError(f"cannot write to {folder}: {error.strerror}") from None
    with progress_bar() as on_progress:
        playback = replay(stream.config, [decisions], [labels], out, on_progress).playback
    print_findings(console, stream, playback.alerts, playback.triggers)
    console.print(f"Open {out / 'report.html'}", style="bold")
    console.print(
        f"To try another command on these events:\n  baserate threshold --config "
        f"{folder / 'baserate.yaml'} --decisions {decisions} --labels {labels} --last 14d"
    )


def print_findings(
    console: Console, stream: Stream, alerts: Sequence[IncidentEvent], triggers: Sequence[Trigger]
) -> None:
    incidents: dict[str, list[IncidentEvent]] = {}
    for alert in alerts:
        incidents.setdefault(alert.id, []).append(alert)
    for shift in stream.shifts:
        console.print(f"Planted {planted(stream, shift)}", style="bold")
        began = to_datetime(stream.time_of(shift.start_day))
        found = [
            lines
            for lines in incidents.values()
            if lines[0].at > began
            and (lines[-1].kind, lines[-1].segment) == (shift.kind, shift.segment)
        ]
        if not found:
            console.print("  Not found.\n", style="red")
            continue
        lines = incidents.pop(found[0][0].id)
        hours = (lines[0].at - began) / timedelta(hours=1)
        _print_incident(console, f"  Found after {hours:.0f} h", lines, triggers)
    for lines in incidents.values():
        _print_incident(console, f"Also reported on {lines[0].at:%d %b}", lines, triggers)


def planted(stream: Stream, shift: Shift) -> str:
    when = f"from {to_datetime(stream.time_of(shift.start_day)):%d %b %H:%M}"
    if shift.end_day < inf:
        when += f" to {to_datetime(stream.time_of(shift.end_day)):%d %b %H:%M}"
    place = "" if shift.segment == "all" else f" in {shift.segment}"
    return f"{when.replace(' 00:00', '')}{place}: {shift.description}."


def _print_incident(
    console: Console, opening: str, lines: list[IncidentEvent], triggers: Sequence[Trigger]
) -> None:
    verdict = [line for line in lines if line.status != "resolved"][-1]
    state = f"resolved {lines[-1].at:%d %b}" if lines[-1].status == "resolved" else "still open"
    console.print(f"{opening}: {verdict.kind} ({verdict.severity}, {state})", style="green")
    console.print(f"  {verdict.summary} {verdict.impact}")
    for trigger in triggers:
        if trigger.incident == verdict.id:
            console.print(f"  Trigger on {trigger.at:%d %b}. {trigger.summary}", style="cyan")
    console.print()

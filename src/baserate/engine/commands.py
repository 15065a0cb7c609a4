"""What a person tells a monitor. Runtimes log these among the events, so a restart repeats them."""

from dataclasses import replace
from typing import TypeAlias

import msgspec

from baserate.config.time import to_datetime
from baserate.engine.evaluator import Evaluator
from baserate.engine.state import State
from baserate.errors import BaserateError
from baserate.incidents.log import KEPT, Entry


class _Command(msgspec.Struct, tag=True, frozen=True, kw_only=True):
    """`_apply` raises `BaserateError` before it changes anything."""

    classifier: str
    # The resets of stored format 1 have none of these.
    id: str = ""
    by: str = "unknown"
    at: int = 0  # The wall time.
    note: str = ""

    @property
    def entry(self) -> Entry:
        fields = msgspec.structs.asdict(self)
        fields |= {
            name: to_datetime(fields[name]) for name in fields.keys() & {"at", "start", "end"}
        }
        return Entry(verb=type(self).__name__.lower(), model=fields.pop("classifier"), **fields)

    def carry_out(self, evaluator: Evaluator) -> None:
        """Once, however often it is sent."""
        entry = self.entry
        with evaluator.changing() as state:
            if not (earlier := state.commands.entries.get(self.id)):
                self._apply(evaluator, state)
                if self.id:
                    state.commands.add(entry)
            elif not entry.repeats(earlier):
                raise BaserateError(f"another command has the id {self.id}")

    def _apply(self, evaluator: Evaluator, state: State) -> None:
        """Some are no more than their entry in the log."""


class Reset(_Command, frozen=True, kw_only=True):
    """Take this period as the reference."""

    start: int
    end: int

    def _apply(self, evaluator: Evaluator, state: State) -> None:
        evaluator.reset_reference(self.start, self.end)


class Acknowledge(_Command, frozen=True, kw_only=True):
    incident: str

    def _apply(self, evaluator: Evaluator, state: State) -> None:
        incidents = state.judge.incidents
        key = incidents.key_of(self.incident)
        incidents.amend(key, state.judge.now, acknowledged_by=self.by, note=self.note)


class Accept(_Command, frozen=True, kw_only=True):
    incident: str

    def _apply(self, evaluator: Evaluator, state: State) -> None:
        reason = f"Accepted by {self.by}: this is the normal now. {self.note}"
        state.judge.accept(self.incident, reason.strip())


class Dismiss(_Command, frozen=True, kw_only=True):
    incident: str

    def _apply(self, evaluator: Evaluator, state: State) -> None:
        incidents, reason = state.judge.incidents, f"Dismissed by {self.by} as a false alarm."
        key = incidents.key_of(self.incident)
        state.claims.dismiss(incidents.open[key])
        incidents.close(key, state.judge.now, "dismissed", f"{reason} {self.note}".strip())


class Silence(_Command, frozen=True, kw_only=True):
    """Between two wall times. The notifier reads it from the log."""

    start: int
    end: int
    incident: str | None = None
    segment: str | None = None
    kind: str | None = None
    feature: str | None = None

    def _apply(self, evaluator: Evaluator, state: State) -> None:
        entry, incidents = self.entry, state.judge.incidents
        if self.end <= max(self.start, self.at):
            raise BaserateError("a silence must end in the future, and after it starts")
        if len(state.commands.silences(entry.at)) >= KEPT:
            raise BaserateError(f"{self.classifier} has {KEPT:,} silences; undo some first")
        for key, event in incidents.shown.items():
            if entry.silences(event, entry.at):
                # This line is held like any other, and so is sent if the incident lasts.
                incidents.amend(key, state.judge.now, silenced_until=entry.end)


class Note(_Command, frozen=True, kw_only=True):
    """Something that happened at `start`, such as a deploy, for the charts."""

    start: int


class Undo(_Command, frozen=True, kw_only=True):
    undoes: str

    def _apply(self, evaluator: Evaluator, state: State) -> None:
        entries, judge = state.commands.entries, state.judge
        if not (entry := entries.get(self.undoes)) or entry.undone:
            raise BaserateError(f"there is no command {self.undoes}, or it is undone already")
        # An incident may have been reopened and closed again, and a reference reset again.
        alike = ("reset",) if entry.verb == "reset" else ("accept", "dismiss")
        if entry.verb in alike:
            *_, last = (
                one
                for one in entries.values()
                if one.verb in alike and one.incident == entry.incident and not one.undone
            )
            if last is not entry:
                raise BaserateError(f"the command {last.id} has taken its place")
        match entry.verb, entry.incident:
            case "reset", _:
                judge.undo_reset()
            case "accept" | "dismiss", str(incident):
                judge.reopen(incident)
                state.claims.dismissed.pop(incident, None)
            case "acknowledge" | "undo", _:
                raise BaserateError(f"`{entry.verb}` cannot be undone; give a new command")
        entries[entry.id] = replace(entry, undone=True)


Command: TypeAlias = Reset | Acknowledge | Accept | Dismiss | Silence | Note | Undo

"""The data folder: takes steps, commits what they find, and rebuilds itself after a crash.

A post is in the journal before it is acknowledged. A step is committed with its alerts, triggers,
rejects and outbox; only then is any of them written out or sent. A checkpoint replaces the posts
and steps before it, and only then are the join's old files deleted.
"""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from baserate.config import Config
from baserate.config.time import AS_HELD, HOUR, MINUTE
from baserate.engine.commands import Command
from baserate.engine.watermarks import IDLE_AFTER, Watermarks, feed_name
from baserate.events.batches import decode, merge
from baserate.events.parser import INPUTS
from baserate.events.rows import Batch, Input, Rejected
from baserate.incidents.events import IncidentEvent
from baserate.outputs.webhooks.formats import Line, headline
from baserate.outputs.webhooks.notifier import Notifier
from baserate.remedy.trigger import Trigger
from baserate.runtime.embedded.intake import Post
from baserate.runtime.embedded.journal import Journal, Step
from baserate.runtime.embedded.line_files import LineFile
from baserate.runtime.embedded.pipeline import Pipeline

log = logging.getLogger(__name__)

# A checkpoint is due after this long, this many bytes of posts, or this much work to redo ...
CHECKPOINT_EVERY = 15 * MINUTE
_CHECKPOINT_BYTES = 64 << 20
_CHECKPOINT_WORK_SECONDS = 10
# ... unless it is so large that writing it would outweigh the posts, or the work, that it replaces.
_WORK_PER_CHECKPOINT = 10
# Enough for a command to open the folder without the file. Secrets are only named there.
_KEPT_SETTINGS: dict[str, Any] = {
    "models": True,
    "webhooks": True,
    "inputs": {"load_pause"},
    "http": {"public_url"},
}


@dataclass
class Progress:
    watermarks: Watermarks = field(default_factory=Watermarks)
    # By input and reason.
    rejected: dict[Input, dict[str, int]] = field(default_factory=dict)

    @property
    def refusals(self) -> dict[tuple[Input, str], int]:
        """Safe to read from another thread."""
        return {
            (input, reason): count
            for input, reasons in self.rejected.copy().items()
            for reason, count in reasons.copy().items()
        }


@dataclass
class _SinceCheckpoint:
    at: int
    own_bytes: int = 0
    own_seconds: float = 0
    steps: int = 0
    bytes: int = 0
    seconds: float = 0

    def calls_for_another(self, now: int) -> bool:
        return bool(self.steps) and (
            now - self.at > CHECKPOINT_EVERY
            or self.bytes > max(_CHECKPOINT_BYTES, 2 * self.own_bytes)
            or self.seconds > max(_CHECKPOINT_WORK_SECONDS, _WORK_PER_CHECKPOINT * self.own_seconds)
        )


class Store:
    """Not thread-safe. If `commit` fails, what it held is kept for the next."""

    def __init__(self, config: Config, folder: Path, journal: Journal, link: str, now: int) -> None:
        self.config, self._journal = config, journal
        self.notifier = Notifier(
            config.webhooks,
            link,
            journal.saved("outbox"),
            config.inputs.load_pause,
            lambda now: self.pipeline.evaluators.silences(now),
        )
        self.pipeline = Pipeline(config, folder, journal)
        self.progress = msgspec.json.decode(journal.saved("progress") or b"{}", type=Progress)
        self._files = self._alerts, self._triggers, self._rejected = [
            LineFile(journal, folder / f"{name}.jsonl", is_private=name == "rejected")
            for name in ("alerts", "triggers", "rejected")
        ]
        self._last = Step(0, 0, 0)
        self._since = _SinceCheckpoint(now)
        self._unsaved_steps: list[Step] = []
        self._unsaved_lines: list[Line] = []
        self._outbox_version = self.notifier.version
        # The first one records the configuration, against which a later change is checked.
        self.must_checkpoint = True

    def restore(self, on_progress: Callable[[float], None]) -> list[Post]:
        """Take the steps since the checkpoint again. Returns the posts that none had reached."""
        steps, found = self._journal.steps(), list[Line]()
        for done, step in enumerate(steps):
            on_progress(done / len(steps))
            posts = self._journal.posts(self._last.last_post, step.last_post)
            found += self.pipeline.take(merge(decode(data) for _, _, data in posts), step)[0]
            self._last = step
        if found:
            # Under a new configuration or version, the same steps can find something new.
            self._announce(self._unknown(found))
        unread = self._journal.posts(self._last.last_post)
        return [Post(id, at, decode(data), len(data)) for id, at, data in unread]

    def catch_up(self, now: int) -> None:
        """Restore, and count every post that was acknowledged, with no input taken for silent."""
        if posts := self.restore(lambda _: None):
            self.step(posts, INPUTS, now, None)

    def step(
        self, posts: list[Post], lagging: Collection[Input], now: int, command: Command | None
    ) -> None:
        """Without posts or a command, only once the watermarks have reached another hour."""
        started, watermarks = time.thread_time(), self.progress.watermarks
        batch = merge(post.batch for post in posts)
        if posts:
            watermarks.observe(batch, now)
        watermarks.update(now, [feed_name(input, 0) for input in lagging])
        last_post = posts[-1].id if posts else self._last.last_post
        step = Step(last_post, watermarks.judge_until, watermarks.forget_before, now, command)
        is_due = self.pipeline.evaluators.is_due(step.watermark)
        if posts or command or is_due or _hours(step) != _hours(self._last):
            self._take(batch, step)
            self._since.steps += 1
            self._since.bytes += sum(post.size for post in posts)
            self._since.seconds += time.thread_time() - started

    def play(self, batch: Batch, until: int) -> list[Rejected]:
        """A step of a job. Its files are not in the journal, so only a checkpoint can hold it."""
        self.must_checkpoint = True
        lines, rejected = self.pipeline.play(batch, until)
        self._announce(lines)
        return rejected

    def carry_out(self, command: Command) -> None:
        """Outside a step, so this too is held only by a checkpoint."""
        self.must_checkpoint = True
        self._announce(self.pipeline.evaluators.apply(command))

    def refuse(self, rejected: list[Rejected]) -> Counter[tuple[Input, str]]:
        self._rejected.add(rejected)
        counts = Counter((one.input, one.reason) for one in rejected)
        for (input, reason), count in counts.items():
            reasons = self.progress.rejected.setdefault(input, {})
            reasons[reason] = reasons.get(reason, 0) + count
        return counts

    def lines(self) -> list[bytes]:
        """The alerts, triggers and rejects that are committed."""
        return [file.stored() for file in self._files]

    def was_busy(self, start: int, end: int) -> None:
        """A client that the monitor itself keeps waiting has not fallen silent."""
        for feed in self.progress.watermarks.feeds.values():
            if start - feed.heard_at < IDLE_AFTER:
                feed.heard_at += end - start

    def commit(self, now: int, also: Mapping[str, bytes] | None = None) -> bool:
        """Returns whether there was anything to commit. `also` is saved with it."""
        self.must_checkpoint |= self._since.calls_for_another(now)
        version, lines = self.notifier.version, self._unsaved_lines
        if not (self._unsaved_steps or self.must_checkpoint or version != self._outbox_version):
            return False
        started = time.thread_time()
        values = self.pipeline.checkpoint() if self.must_checkpoint else {}
        if self.must_checkpoint:
            values["settings"] = self.config.model_dump_json(
                include=_KEPT_SETTINGS, by_alias=True, exclude_defaults=True
            ).encode()
        values["progress"] = msgspec.json.encode(self.progress)
        if lines or self.must_checkpoint or version != self._outbox_version:
            values["outbox"] = self.notifier.saved(lines, now)
        with self._journal.transaction():
            self._journal.add_steps(self._unsaved_steps)
            self._journal.save({**values, **(also or {})})
            for file in self._files:
                file.save()
            if self.must_checkpoint:
                self._journal.cut(self._last.last_post)
        self._unsaved_steps, self._unsaved_lines, self._outbox_version = [], [], version
        if lines:
            self.notifier.add(lines, now)
        self._write_files()
        if self.must_checkpoint:
            self.pipeline.join.sweep()
            if self._since.bytes < _CHECKPOINT_BYTES:  # Under load the space is soon needed again.
                self._journal.shrink()
            size = sum(map(len, values.values()))
            self._since = _SinceCheckpoint(now, size, time.thread_time() - started)
            self.must_checkpoint = False
        return True

    def _take(self, batch: Batch, step: Step) -> None:
        lines, rejected = self.pipeline.take(batch, step)
        self._last = step
        self._unsaved_steps.append(step)
        self._announce(lines)
        for (input, reason), count in self.refuse(rejected).items():
            fields = {"input": input, "reason": reason, "count": count}
            log.warning("refused %d %s: %s", count, input, reason, extra=fields)

    def _announce(self, lines: list[Line]) -> None:
        self._unsaved_lines += lines
        self._alerts.add([line for line in lines if isinstance(line, IncidentEvent)])
        self._triggers.add([line for line in lines if isinstance(line, Trigger)])
        for line in lines:
            fields = {"id": line.id, "model": line.model, "at": line.at.isoformat()}
            log.info("%s", headline(line), extra=fields)

    def _write_files(self) -> None:
        changed = [file for file in self._files if file.unsaved or self.must_checkpoint]
        for file in changed:
            file.unsaved = []
        for file in changed:
            file.write()

    def _unknown(self, lines: list[Line]) -> list[Line]:
        stored = msgspec.json.Decoder().decode_lines(
            self._alerts.stored() + self._triggers.stored()
        )
        known = {(line["id"], line.get("sequence")) for line in stored}
        return [line for line in lines if (line.id, getattr(line, "sequence", None)) not in known]


def stored_config(journal: Journal) -> Config | None:
    """That of the last checkpoint. Format 1 kept none."""
    settings = journal.saved("settings")
    return Config.model_validate(json.loads(settings), context=AS_HELD) if settings else None


def finish_removed(config: Config, folder: Path, journal: Journal, now: int) -> None:
    """Call before opening a `Store`. After a crash, a model that has since left `config` has posts
    and commands that no checkpoint holds, and the next would drop them."""
    earlier = stored_config(journal) if journal.has_unfinished else None
    if earlier and earlier.classifiers.keys() - config.classifiers.keys():
        store = Store(earlier, folder, journal, "", now)
        store.catch_up(now)
        store.commit(now)


def _hours(step: Step) -> tuple[int, int]:
    return step.judge_until // HOUR, step.forget_before // HOUR

"""Parses posts and makes them durable, on one thread: those that queue up share a commit."""

import logging
import sqlite3
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from baserate.config import Config
from baserate.config.time import SECOND
from baserate.engine.watermarks import IDLE_AFTER
from baserate.events.batches import encode
from baserate.events.parser import INPUTS, Parser
from baserate.events.rows import Batch, Input
from baserate.runtime.embedded.journal import Journal
from baserate.runtime.embedded.uploads import can_share, parse
from baserate.runtime.http.backend import OverloadedError, UnavailableError
from baserate.runtime.http.ingest import Receipt, Upload
from baserate.runtime.sorter import count_rows

log = logging.getLogger(__name__)

# Past these, acknowledged posts would outrun the counting, and reads would wait for it.
MAX_BACKLOG_ROWS = 200_000
MAX_BACKLOG_POSTS = 10_000
MAX_BACKLOG_BYTES = 64 << 20
# A post waits this long for the backlog to clear, which spares most clients the 429.
ROOM_WAIT_SECONDS = 20.0
# With this much waiting, a step's fixed costs have vanished and it starts at once.
_WORTH_A_STEP_ROWS = 100_000
_WORTH_A_STEP_POSTS = 1_000
# Less is left to gather, until posts pause or the oldest has waited this long. Reads do not wait.
_PAUSE = 3 * SECOND // 2
_GATHER_FOR = 8 * SECOND


class Post(NamedTuple):
    id: int
    at: int
    batch: Batch
    size: int


@dataclass
class _Request:
    upload: Upload
    answer: Future[Receipt] = field(default_factory=Future)


class Intake:
    def __init__(self, config: Config, journal: Journal, clock: Callable[[], int]) -> None:
        self._parser, self._journal, self._clock = Parser(config), journal, clock
        self._requests = deque[_Request]()
        self._thread = ThreadPoolExecutor(1, "intake")
        self._changed = threading.Condition()
        self._backlog: list[Post] = []
        self._rows = self._bytes = 0
        self._unanswered = Counter[Input]()
        # An input that was turned away, or that met a closed port, has more to send.
        self._turned_away_at = dict.fromkeys(INPUTS, clock())
        self.records = Counter(dict.fromkeys(INPUTS, 0))
        self.worth_a_step = threading.Event()

    @property
    def is_gathering(self) -> bool:
        posts, now = self._backlog, self._clock()
        if not posts or self.worth_a_step.is_set():
            return False
        return 0 <= now - posts[-1].at < _PAUSE and now - posts[0].at < _GATHER_FOR

    def submit(self, upload: Upload) -> Future[Receipt]:
        request = _Request(upload)
        request.answer.set_running_or_notify_cancel()
        with self._changed:
            self._unanswered[upload.input] += 1
        self._requests.append(request)
        self._thread.submit(self._drain)
        return request.answer

    def reconfigure(self, config: Config, switch: Callable[[], None]) -> None:
        """No post is parsed while `switch` runs, so none is counted under other settings."""
        parser = Parser(config)

        def between_posts() -> None:
            switch()
            self._parser = parser

        self._thread.submit(between_posts).result()

    def turn_away(self, input: Input) -> None:
        self._turned_away_at[input] = self._clock()

    def add(self, posts: list[Post]) -> None:
        with self._changed:
            self._backlog += posts
            self._rows += sum(count_rows(post.batch) + len(post.batch.rejected) for post in posts)
            self._bytes += sum(post.size for post in posts)
            is_much = self._rows >= _WORTH_A_STEP_ROWS or len(self._backlog) >= _WORTH_A_STEP_POSTS
            if is_much or not self._has_room():
                self.worth_a_step.set()

    def take(self) -> tuple[list[Post], list[Input], int]:
        """The durable posts not yet counted, the inputs known to have more, and the time."""
        with self._changed:
            now = self._clock()
            posts, self._backlog, self._rows, self._bytes = self._backlog, [], 0, 0
            self.worth_a_step.clear()
            self._changed.notify_all()
            lagging = [
                input
                for input in INPUTS
                if self._unanswered[input] or now - self._turned_away_at[input] < IDLE_AFTER
            ]
        return posts, lagging, now

    def close(self) -> None:
        self._thread.shutdown()

    def _has_room(self) -> bool:
        return (
            self._rows < MAX_BACKLOG_ROWS
            and len(self._backlog) < MAX_BACKLOG_POSTS
            and self._bytes < MAX_BACKLOG_BYTES
        )

    def _drain(self) -> None:
        if not self._requests:
            return
        with self._changed:
            has_room = self._changed.wait_for(self._has_room, ROOM_WAIT_SECONDS)
        requests = [self._requests.popleft() for _ in range(len(self._requests))]
        try:
            if not has_room:
                raise OverloadedError("counting has fallen behind; send this again shortly")
            self._store(requests)
        except Exception as error:
            for request in (request for request in requests if not request.answer.done()):
                request.answer.set_exception(error)
        with self._changed:
            self._unanswered.subtract(one.upload.input for one in requests if one.answer.done())
        # Each has a call of its own still to come.
        self._requests.extendleft(one for one in reversed(requests) if not one.answer.done())

    def _store(self, requests: list[_Request]) -> None:
        """Small bodies may unpack to large batches, so this stops once it holds enough."""
        size = 0
        batches, answers = list[Batch](), list[tuple[_Request, Receipt]]()
        for group in self._grouped(requests):
            if size >= MAX_BACKLOG_BYTES:
                break
            try:
                batch, receipts = parse(self._parser, [one.upload for one in group], self._clock())
            except Exception as error:  # Whatever it is, the other posts are not at fault.
                for request in group:
                    request.answer.set_exception(error)
            else:
                batches.append(batch)
                tables = (*batch.decisions.values(), *batch.labels.values())
                size += sum(table.get_total_buffer_size() for table in tables)
                answers += zip(group, receipts, strict=True)
        self._commit(batches)
        for request, receipt in answers:
            self.records[request.upload.input] += receipt.accepted + len(receipt.rejected)
            request.answer.set_result(receipt)

    def _grouped(self, requests: list[_Request]) -> list[list[_Request]]:
        groups: dict[object, list[_Request]] = {}
        for index, request in enumerate(requests):
            key = request.upload.input if can_share(self._parser, request.upload) else index
            groups.setdefault(key, []).append(request)
        return list(groups.values())

    def _commit(self, batches: list[Batch]) -> None:
        now, encoded = self._clock(), list(map(encode, batches))
        try:
            with self._journal.transaction():
                ids = [self._journal.add_post(now, data) for data in encoded]
        except sqlite3.Error as error:
            log.error("cannot store a post: %s", error)
            raise UnavailableError(f"the records were not stored: {error}") from None
        stored = zip(ids, batches, encoded, strict=True)
        self.add([Post(id, now, batch, len(data)) for id, batch, data in stored])

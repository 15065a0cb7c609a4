"""Parses a large input on several cores. Decoding JSON holds Python's lock, so it takes processes.

They are forked, since importing everything again would cost each a second. So only a command may
ask for them: a library must not fork its host.
"""

import multiprocessing
import os
import pickle
import signal
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, cycle
from pathlib import Path
from threading import Thread

from baserate.errors import BaserateError
from baserate.events.files import Piece
from baserate.events.formats.chunks import JsonChunk
from baserate.events.parser import Parser
from baserate.events.rows import Batch

# Reading a chunk and sorting its rows take a quarter as long as parsing it, so more would idle.
MOST_PROCESSES = 4
# This much JSON is parsed first: a small input then starts no process, and those of a large one
# inherit the loaded kernels.
ALONE_BYTES = 32 << 20
# A table, or less JSON than this, is parsed as quickly as it is handed over.
LEAST_HANDED_BYTES = 256 << 10
# One to work on and one to go on with. This bounds the memory.
_CHUNKS_EACH = 2

_inherited: Parser


def parse_in_order(parser: Parser, pieces: Iterable[Piece], cores: int) -> Iterator[Batch]:
    remaining, parsed = iter(pieces), 0
    for piece in remaining:
        if cores > 1 and parsed >= ALONE_BYTES:
            yield from _in_processes(parser, chain([piece], remaining), min(cores, MOST_PROCESSES))
        else:
            parsed += _json_bytes(piece)
            yield parser.chunk(*piece)


def _json_bytes(piece: Piece) -> int:
    _, chunk, _ = piece
    return chunk.texts.nbytes if isinstance(chunk, JsonChunk) else 0


def _in_processes(parser: Parser, pieces: Iterator[Piece], count: int) -> Iterator[Batch]:
    pending, most = deque[Future[Batch] | Batch](), _CHUNKS_EACH * count
    with (
        tempfile.TemporaryDirectory(prefix="baserate-") as folder,
        ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (parser,)) as pool,
    ):
        try:
            # Writing over a file that is done with is quicker than making a new one.
            paths = cycle(Path(folder, str(number)) for number in range(most + 1))
            for piece in pieces:
                if _json_bytes(piece) < LEAST_HANDED_BYTES:
                    pending.append(parser.chunk(*piece))
                else:
                    pending.append(pool.submit(_parse, _saved(piece, next(paths))))
                if len(pending) > most:
                    yield _finished(pending.popleft())
            yield from map(_finished, pending)
        except BrokenProcessPool:
            raise BaserateError(
                "a process that was parsing the input was killed; if memory is short, use --cores 1"
            ) from None


def _finished(parsing: Future[Batch] | Batch) -> Batch:
    return parsing if isinstance(parsing, Batch) else parsing.result()


def _saved(piece: Piece, path: Path) -> Path:
    """The pool's own pipe would copy it several times over, in small parts."""
    path.touch()
    with path.open("r+b") as file:
        pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
    return path


def _begin(parser: Parser) -> None:
    global _inherited
    _inherited = parser
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C too, and ends the pool.
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """If that is killed, a pool's processes would wait for ever, and hold its data folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _parse(path: Path) -> Batch:
    with path.open("rb") as file:
        return _inherited.chunk(*pickle.load(file))

"""Files, Delta tables and standard input, read a chunk at a time."""

import io
import sys
from collections.abc import Callable, Iterator
from itertools import starmap
from typing import cast

from baserate.events.fields import Field
from baserate.events.formats.chunks import Chunk
from baserate.events.formats.delta import delta_chunks
from baserate.events.formats.streams import read_stream
from baserate.events.formats.table_columns import needed_columns
from baserate.events.parser import Parser
from baserate.events.rows import Batch, Input
from baserate.events.sources import STANDARD_INPUT, Paths, Source, expand
from baserate.events.stores import store_of

Progress = Callable[[int], None]
# What `Parser.chunk` takes: the last is the source's name.
Piece = tuple[Input, Chunk, str]


def read_files(
    parser: Parser, input: Input, paths: Paths, on_progress: Progress | None = None
) -> Iterator[Batch]:
    return starmap(parser.chunk, read_pieces(parser, input, paths, on_progress))


def read_pieces(
    parser: Parser, input: Input, paths: Paths, on_progress: Progress | None = None
) -> Iterator[Piece]:
    """`on_progress` is given the number of bytes read since it was last called."""
    fields, encoding = parser.fields(input), parser.settings(input).encoding
    for source, chunk in read_raw(paths, fields, encoding, on_progress):
        yield input, chunk, source


def read_raw(
    paths: Paths,
    fields: list[Field] | None = None,
    encoding: str = "utf-8",
    on_progress: Progress | None = None,
) -> Iterator[tuple[str, Chunk]]:
    """Each source's name with its unchecked records, in file order."""
    report = on_progress or (lambda _: None)
    for source in expand(paths):
        shared, done = source.folder_columns, 0
        if fields:
            shared = {name: shared[name] for name in needed_columns(fields, list(shared))}
        for chunk, reached in _chunks(source, fields or [], encoding):
            if shared:
                chunk.add_columns(shared)
            report(max(reached - done, 0))
            done = max(done, reached)
            yield source.name, chunk
        report(max(source.size - done, 0))


def _chunks(source: Source, fields: list[Field], encoding: str) -> Iterator[tuple[Chunk, int]]:
    """Each with how many bytes have been read, where that is known."""
    if source.is_delta:
        yield from ((chunk, 0) for chunk in delta_chunks(source.path, fields))
        return
    with _open(source.path) as stream:
        for chunk in read_stream(stream, source.name, fields, encoding, source.text_format):
            yield chunk, stream.tell() if source.size else 0


def _open(path: str) -> io.BufferedReader:
    if path == STANDARD_INPUT:
        return cast(io.BufferedReader, sys.stdin.buffer)
    with store_of(path) as store:
        return store.open(path)

"""How cost grows with what is held: stored decisions, and segments and features.

These drive the worker's stages in this process, without a broker.
"""

import ctypes
import mmap
import os
import time
from pathlib import Path
from statistics import median
from threading import RLock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baserate.config import Config
from baserate.config.kafka import DEFAULT_SHARDS
from baserate.config.time import DAY, HOUR
from baserate.events.batches import merge, split
from baserate.events.parser import Parser
from baserate.events.rows import Batch
from baserate.events.values.ids import hash_ids
from baserate.join.changes import merge_changes
from baserate.join.join import Join
from baserate.outputs.prometheus import Exporter, RuntimeMetrics
from baserate.runtime.evaluators import open_evaluator
from baserate.runtime.process import folder_bytes, reuse_freed_memory
from baserate.shift.stats.segments import MAX_JUDGED_SEGMENTS
from benchmarks.meter import Cost, heap_bytes, timed
from benchmarks.rivals import shown, times_faster
from benchmarks.stream import START, TIME, as_json, as_lines, make_stream, times_of

STEP_ROWS = 30_000  # Of each input: about what a busy worker takes at once.
FEW = 1_000_000
FILL_ROWS = 250_000
SAVE_EVERY_FILLS = 6
MIXED_STEPS, WARM_STEPS = 10, 10
# The cost of cold labels is given after so many steps, since it falls as the files come back.
COLD_STEPS = (1, 10, 33)


class Stages:
    def __init__(self, settings, folder):
        self.config, self.folder = Config.model_validate(settings), folder
        self.parser = Parser(self.config)
        self.joins = [Join(self.config, folder / str(shard)) for shard in range(DEFAULT_SHARDS)]
        self.evaluator = open_evaluator(self.config.classifiers["fraud"])

    def join(self, batch):
        parts = zip(self.joins, split(batch, DEFAULT_SHARDS), strict=True)
        return merge_changes(join.apply(part, 0).changes for join, part in parts)["fraud"]

    def step(self, tables):
        """What it costs to parse, join and count these tables' JSON."""
        texts = {input: as_lines(as_json(table)) for input, table in tables.items()}

        def work():
            parsed = (self.parser.json_lines(input, data, input) for input, data in texts.items())
            self.evaluator.count(self.join(merge(parsed)))

        return timed(work, sum(map(len, tables.values())))

    def save(self):
        for join in self.joins:
            join.checkpoint()
            join.sweep()


def _ids(numbers):
    return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 36, "0")


def _fill(stages, template, count):
    """Store so many decisions, which differ in their ids alone. Returns the heap's peak."""
    rows, peak = stages.parser.table("decisions", template, "fill").decisions["fraud"], 0
    for fills, first in enumerate(range(0, count, len(rows)), 1):
        key, check = hash_ids(_ids(np.arange(first, min(first + len(rows), count))))
        table = rows[: len(key)].set_column(0, "key", [key]).set_column(1, "check", [check])
        stages.join(Batch({"fraud": table}))
        peak = max(peak, heap_bytes())
        if fills % SAVE_EVERY_FILLS == 0:
            stages.save()
    stages.save()
    return peak


def _mappings(folder):
    """The address and size of each of this folder's files that is mapped."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        if f"{folder}/" in line:
            start, end = (int(one, 16) for one in line.split()[0].split("-"))
            yield start, end - start


def _evict(folder):
    """Drop this folder's files from the page cache, which keeps any page that is mapped."""
    for start, size in _mappings(folder):
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
    for path in folder.rglob("*.arrow"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read_in(folder):
    """A system may drop files from the page cache by itself, and that case is measured apart."""
    for start, size in _mappings(folder):
        np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(start))[:: mmap.PAGESIZE].max()


def _bytes_read():
    return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])


def _with_stored(folder, count, days):
    stream = make_stream(FILL_ROWS, days)
    stages = Stages(stream.settings, folder)
    template = stream.decisions[:FILL_ROWS]
    stages.evaluator.count(stages.join(stages.parser.table("decisions", template, "scales")))
    stages.evaluator.advance(START + 3 * DAY, 0)  # Fixes the features' scales.
    stages.save()
    empty = folder_bytes(folder)
    peak = _fill(stages, template[:STEP_ROWS].take(np.arange(FILL_ROWS) % STEP_ROWS), count)
    found = {"bytes_a_decision": round((folder_bytes(folder) - empty) / count, 2)}

    steps = MIXED_STEPS + WARM_STEPS + (COLD_STEPS[-1] if count > 2 * FEW else COLD_STEPS[1])
    chosen = np.random.default_rng(0).choice(count, min(count, steps * STEP_ROWS), replace=False)
    known = pa.scalar(START + 2 * DAY, TIME)
    labels = (
        pa.table({"id": _ids(one), "ts": pa.repeat(known, len(one)), "label": 1 * (one % 50 == 0)})
        for one in np.array_split(chosen, steps)
    )
    _read_in(folder)
    mixed = []
    for first in range(count, count + MIXED_STEPS * STEP_ROWS, STEP_ROWS):
        new = template[-STEP_ROWS:].set_column(0, "id", _ids(np.arange(first, first + STEP_ROWS)))
        mixed.append(stages.step({"decisions": new, "labels": next(labels)}))
        peak = max(peak, heap_bytes())
    mixed = shown(f"{count:,} stored", Cost.total([*mixed, timed(stages.save, 0)]))
    warm = Cost.total([stages.step({"labels": next(labels)}) for _ in range(WARM_STEPS)])
    stages.save()
    _evict(folder)
    before, cold = _bytes_read(), [stages.step({"labels": table}) for table in labels]
    if stages.evaluator.figures.status.totals["joined_labels"] != len(chosen):
        raise SystemExit("some labels did not find their decisions")
    return mixed, found | {
        "peak_heap_mb": round(peak / 1e6),
        "warm_labels_per_cpu_second": round(warm.rate),
        "cold_over_warm_after_labels": {
            so_far.events: times_faster(so_far, warm)
            for so_far in (Cost.total(cold[:steps]) for steps in COLD_STEPS)
        },
        "cold_mb_read": round((_bytes_read() - before) / 1e6),
    }


def stored(folder, decisions=50_000_000, days=10):
    """Many stored decisions against a million; and labels for those out of the page cache."""
    reuse_freed_memory()
    few, at_few = _with_stored(folder / "few", FEW, days)
    many, at_many = _with_stored(folder / "many", decisions, days)
    return {"throughput_kept": times_faster(many, few), str(FEW): at_few, str(decisions): at_many}


def segments(folder, decisions=1_500_000, days=4):
    """10,000 segments and 100 features: each hour's evaluation, and a scrape after it."""
    names = [f"s{number}" for number in range(10_000)]
    # As many as can be judged are made busy enough to be.
    shops = {"shop": names + 20 * names[:MAX_JUDGED_SEGMENTS]}
    stream = make_stream(decisions, days, features=100, segments=shops)
    stages = Stages(stream.settings, folder)
    evaluator, lock = stages.evaluator, RLock()
    exporter = Exporter(stages.config, lock, lambda: {"fraud": evaluator.figures}, RuntimeMetrics)
    hours, scrapes = [], []
    for end in range(START + HOUR, START + days * DAY + 1, HOUR):
        batch = merge(
            stages.parser.table(input, table[slice(*_rows_in_hour(table, end))], input)
            for input, table in stream.tables.items()
        )
        changes = stages.join(batch)
        with lock:
            began = time.thread_time()
            evaluator.count(changes)
            evaluator.advance(end, 0)
            hours.append(time.thread_time() - began)
        if end > START + days * DAY - 12 * HOUR:
            scrapes.append(timed(exporter.scrape, 0).wall_seconds)
    with lock:
        figures = timed(evaluator.figures.windows, 0)
    return {
        "median_hour_cpu_seconds": round(median(hours[-24:]), 2),
        "longest_hour_cpu_seconds": round(max(hours), 2),
        "every_window_cpu_seconds": round(figures.cpu_seconds, 2),
        "first_scrape_seconds": round(scrapes[0], 3),
        "longest_later_scrape_seconds": round(max(scrapes[1:]), 3),
        "judged_segments": len(evaluator.figures.status.judged_segments),
    }


def _rows_in_hour(table, end):
    return np.searchsorted(times_of(table), [end - HOUR, end])

"""A shard's join on the local disk, tagged with the offset of the log that it reflects."""

import logging
import os
import shutil
import time
from collections.abc import Collection
from pathlib import Path

import msgspec
import pyarrow as pa

from baserate.config import Classifier, Config
from baserate.errors import BaserateError
from baserate.join.join import Join
from baserate.runtime.kafka.state.clock import Clock
from baserate.runtime.kafka.state.messages import Stored, dump, load

log = logging.getLogger(__name__)

# Long enough that a shard which comes back after a rolling restart finds its files.
KEEP_UNUSED_SECONDS = 24 * 3600


class DamagedCacheError(Exception):
    """A file changed under a running shard, so what was read from it cannot be trusted."""


class ShardState(Stored):
    topic_id: str
    offset: int
    manifest: bytes | None = None
    clock: Clock = msgspec.field(default_factory=Clock)
    # The offset at which the log first reaches each day.
    days: list[tuple[int, int]] = msgspec.field(default_factory=list)
    # The same for each hour of the wall time that its messages give.
    hours: list[tuple[int, int]] = msgspec.field(default_factory=list)


class ShardCache:
    """Opens what is on disk if it reflects one of `offsets`, else starts empty at the first."""

    def __init__(
        self,
        config: Config,
        others: Collection[Classifier],
        folder: Path,
        topic_id: str,
        offsets: range,
    ) -> None:
        self._folder, self._file = folder, folder / "checkpoint"
        try:
            self.state: ShardState = load(self._file.read_bytes(), ShardState)
            if self.state.topic_id != topic_id or self.state.offset not in offsets:
                raise BaserateError("they do not match the log in Kafka")
            self.join = Join(config, folder, self.state.manifest, others=others)
        except (OSError, BaserateError, pa.ArrowException) as error:
            if self._file.exists():
                log.warning("rebuilding the files in %s from Kafka (%s)", folder, error)
            shutil.rmtree(folder, ignore_errors=True)
            self.state = ShardState(topic_id, offsets.start)
            self.join = Join(config, folder, others=others)
        self._sweep()

    def save(self, offset: int) -> None:
        self.check_files()
        state = msgspec.structs.replace(self.state, offset=offset, manifest=self.join.checkpoint())
        draft = self._file.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(dump(state))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._file)
        self.state = state
        self._sweep()

    def check_files(self) -> None:
        """A mapped file that is cut short reads as zeros, or kills the process."""
        for path, size in self._sizes.items():
            if not path.exists() or path.stat().st_size != size:
                raise DamagedCacheError(f"{path} was deleted or cut short")

    def _sweep(self) -> None:
        self.join.sweep()
        self._sizes = {path: path.stat().st_size for path in self._folder.glob("*.arrow")}


def drop_unused(shards: Path, in_use: Collection[str]) -> None:
    for folder in shards.glob("*"):
        if folder.name not in in_use and time.time() - folder.stat().st_mtime > KEEP_UNUSED_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)

"""What a long-running process needs of the system: its folder to itself, signals and the time."""

import ctypes
import fcntl
import gc
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from baserate.errors import BaserateError

# glibc's `mallopt` settings, by their numbers: one arena, which serves blocks of up to 32 MB and
# keeps up to 128 MB that is free.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_ALLOCATOR = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 128 << 20}
_WAKE_EVERY_SECONDS = 0.25


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Create the data folder and hold it. The system lets go of it however the process ends."""
    try:
        # Rejected records are kept here, with their feature values.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise BaserateError(f"cannot write to {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BaserateError(
                f"another baserate process is using {folder}; give each its own folder"
            ) from None
        yield


def on_stop_signal(stop: Callable[[], None]) -> None:
    """Call `stop` on SIGTERM or Ctrl-C. A second signal ends the process at once."""

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)


class Hangups:
    """SIGHUP asks for a reload. One that comes before `answer`, or during a reload, is kept."""

    def __init__(self) -> None:
        self._asked = SimpleQueue[None]()  # Whose `put` is safe in a signal handler.
        signal.signal(signal.SIGHUP, lambda *_: self._asked.put(None))

    def answer(self, reload: Callable[[], None]) -> None:
        def serve() -> None:
            while True:
                self._asked.get()
                with suppress(BaserateError):  # `reload` has logged it.
                    reload()

        Thread(target=serve, name="reload", daemon=True).start()


def await_stop(stopping: Event) -> None:
    """Any thread may be dealt a signal, but its handler runs only once the main thread wakes."""
    while not stopping.is_set():
        time.sleep(_WAKE_EVERY_SECONDS)


def reuse_freed_memory() -> None:
    """Each step frees tens of MB that the next needs again. By default they go back to the system,
    and faulting them in anew costs a fifth of a worker's time. Only a command may ask for this."""
    import pyarrow as pa

    gc.freeze()  # Each full collection would spend 0.1 s on the libraries' objects.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, value in _ALLOCATOR.items():
            mallopt(setting, value)
        pa.set_memory_pool(pa.system_memory_pool())


def release_freed_memory() -> None:
    """glibc gives back only the top of its heap by itself, so a backlog's peak would stay."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def usable_cores() -> int:
    """Only Linux can keep a process to some of them."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def folder_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # Swept since it was listed.
            total += path.stat().st_size
    return total


def wall_time() -> int:
    return time.time_ns() // 1000

"""Copies a data folder, whether or not `serve` is running on it."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from baserate.errors import BaserateError
from baserate.runtime.embedded.journal import FILE_NAME, Journal
from baserate.runtime.embedded.pipeline import JOIN_FOLDER, MANIFEST
from baserate.runtime.process import locked_folder


def back_up(folder: Path, target: Path) -> None:
    """The copy is a data folder, with every post that was acknowledged before the call."""
    if not (folder / FILE_NAME).is_file():
        raise BaserateError(f"{folder} is not a data folder of `baserate serve`")
    if target.is_dir() and any(target.iterdir()):
        raise BaserateError(f"{target} is not empty")
    try:
        with locked_folder(target), closing(Journal(folder)) as live:
            _copy(live, folder, target)
    except (OSError, sqlite3.Error) as error:
        raise BaserateError(f"the copy in {target} is not complete: {error}") from None


def _copy(live: Journal, folder: Path, target: Path) -> None:
    with closing(Journal(target)) as copy:
        (target / JOIN_FOLDER).mkdir(mode=0o700)
        while True:
            live.copy_to(copy)
            for path in (folder / JOIN_FOLDER).glob("*.arrow"):
                with suppress(FileNotFoundError):
                    _copy_file(path, target / JOIN_FOLDER / path.name)
            # Otherwise a checkpoint came between, and may have swept files that the copy names.
            if live.saved(MANIFEST) == copy.saved(MANIFEST):
                return


def _copy_file(path: Path, target: Path) -> None:
    """A file never changes once it is whole."""
    if not (target.exists() and target.stat().st_size == path.stat().st_size):
        shutil.copyfile(path, target)
        with target.open("rb") as file:
            os.fsync(file.fileno())

"""The local disk and object stores, behind the few calls that finding and reading files needs."""

import glob
import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from baserate.errors import BaserateError

_STORE = re.compile(r"[a-z][a-z0-9]+://[^/]*")
_WILDCARD = re.compile(r"[*?[]")
_REQUEST_BYTES = 1 << 20  # Each read from a store is a request.


class Disk:
    def size(self, path: str) -> int | None:
        """None if it is no file. A pipe's is 0."""
        local = Path(path)
        return local.stat().st_size if local.exists() and not local.is_dir() else None

    def is_folder(self, path: str) -> bool:
        return Path(path).is_dir()

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207

    def files_under(self, folder: str) -> dict[str, int]:
        """Each one's size, by its path from the folder."""
        files = filter(Path.is_file, Path(folder).rglob("*"))
        return {str(file.relative_to(folder)): file.stat().st_size for file in files}

    def open(self, path: str) -> "io.BufferedReader[Any]":
        return Path(path).open("rb")


class ObjectStore:
    """Arrow finds the endpoint and credentials as the store's own tools do."""

    def __init__(self, address: str) -> None:
        import pyarrow.fs

        self._address, self._fs = address, pyarrow.fs
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        if address.startswith("s3://") and endpoint:
            # From the address alone, Arrow would ask Amazon where this other store's bucket is.
            self._store = pyarrow.fs.S3FileSystem(endpoint_override=endpoint)
            self._root = address.removeprefix("s3://")
        else:
            self._store, self._root = pyarrow.fs.FileSystem.from_uri(f"{address}/")

    def size(self, path: str) -> int | None:
        found = self._store.get_file_info(self._key(path))
        return found.size if found.is_file else None

    def is_folder(self, path: str) -> bool:
        return bool(self._store.get_file_info(self._key(path)).type == self._fs.FileType.Directory)

    def glob(self, pattern: str) -> list[str]:
        folder = _WILDCARD.split(pattern)[0].rpartition("/")[0]
        steps = pattern[len(folder) :].strip("/").split("/")
        names = self._listing(folder) if _WILDCARD.search(pattern) else {}
        return sorted(f"{folder}/{name}" for name in names if _fits(name.split("/"), steps))

    def files_under(self, folder: str) -> dict[str, int]:
        return {name: one.size for name, one in self._listing(folder).items() if one.is_file}

    def open(self, path: str) -> "io.BufferedReader[Any]":
        return io.BufferedReader(self._store.open_input_file(self._key(path)), _REQUEST_BYTES)

    def _listing(self, folder: str) -> dict[str, Any]:
        key = self._key(folder)
        selector = self._fs.FileSelector(key, allow_not_found=True, recursive=True)
        return {one.path[len(key) + 1 :]: one for one in self._store.get_file_info(selector)}

    def _key(self, path: str) -> str:
        return str(posixpath.join(self._root, path[len(self._address) + 1 :])).rstrip("/")


Store = Disk | ObjectStore


@contextmanager
def store_of(path: str) -> Iterator[Store]:
    """Inside it, the store's errors name the path."""
    address = _STORE.match(path)
    # A path is written to rejects and to the terminal.
    if address and urlsplit(address[0]).password:
        raise BaserateError("a store's address cannot hold a password; put it in the environment")
    try:
        yield _object_store(address[0]) if address else Disk()
    except (OSError, pa.ArrowException) as error:
        raise BaserateError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


_object_store = cache(ObjectStore)


def _fits(names: list[str], steps: list[str]) -> bool:
    """As on disk, `*` stays within one name and `**` stands for any number of them."""
    if not names or not steps:
        return not names and not steps
    if steps[0] == "**":
        return _fits(names, steps[1:]) or _fits(names[1:], steps) or steps == ["**"]
    return fnmatchcase(names[0], steps[0]) and _fits(names[1:], steps[1:])

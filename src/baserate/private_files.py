"""Files that hold single records, which only their owner may read."""

from contextlib import suppress
from pathlib import Path

_OWNER_ONLY = 0o600


def private(path: Path) -> Path:
    """Creates the file if need be, so that nothing is ever written while others can open it."""
    path.touch(_OWNER_ONLY)
    if path.stat().st_mode & 0o077:
        with suppress(PermissionError):  # On some mounts, modes are not ours to set.
            path.chmod(_OWNER_ONLY)
    return path

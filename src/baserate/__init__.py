"""A streaming monitor for classifiers whose positives are rare and whose labels come late."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from baserate.api import Monitor
    from baserate.calibrator import Calibrator
    from baserate.errors import BaserateError

__all__ = ["BaserateError", "Calibrator", "Monitor"]
_HOMES = {"BaserateError": "errors", "Calibrator": "calibrator", "Monitor": "api"}


def __getattr__(name: str) -> object:
    """Imported on first use, so that serving code which wants `Calibrator` loads numpy alone."""
    if name not in _HOMES:
        raise AttributeError(f"module 'baserate' has no attribute {name!r}")
    return getattr(import_module(f"baserate.{_HOMES[name]}"), name)

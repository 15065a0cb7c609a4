"""What the HTTP app needs of a running monitor. It calls from several threads at once."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from baserate.config import Config
from baserate.engine.commands import Command
from baserate.engine.figures import Figures
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.outputs.prometheus import RuntimeMetrics


class UnavailableError(BaserateError):
    """Nothing is wrong with the request, and it may succeed later: a 503."""


class OverloadedError(UnavailableError):
    """The client should slow down: a 429."""


class Backend(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def ready(self) -> bool:
        """Must not block."""

    @property
    def lock(self) -> AbstractContextManager[object]:
        """Held while evaluators change, and while their figures are read."""

    def figures(self) -> Mapping[str, Figures]:
        """Under `lock`: the classifiers that this process evaluates, by name."""

    def own_incidents(self) -> list[IncidentEvent]:
        """Under `lock`: open incidents that no evaluator knows of, such as lost input."""

    def elsewhere(self) -> Mapping[str, str]:
        """For each classifier that another process evaluates, that process's URL."""

    def peers(self) -> list[str]:
        """The URLs of the other processes that share the work."""

    def vitals(self) -> RuntimeMetrics:
        """For `/metrics` and `/v1/status`. Called without `lock`, and must be quick."""

    def command(self, command: Command) -> None:
        """For a classifier that is evaluated here. Returns once the command is durable."""


class Reloadable(Backend, Protocol):
    def reconfigure(self, config: Config) -> None:
        """Returns once it is in force here. If this raises, the old one stays."""

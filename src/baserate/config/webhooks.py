"""Where incidents and triggers are sent, and which of them."""

from difflib import get_close_matches
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, model_validator

from baserate.config.http import Url
from baserate.config.kafka import Secret
from baserate.config.kinds import Kind, Remedy
from baserate.config.section import Section

Format = Literal["json", "slack", "pagerduty", "alertmanager"]

_as_list = BeforeValidator(lambda item: [item] if isinstance(item, str | dict | Secret) else item)


def _known_kinds(kinds: tuple[str, ...]) -> tuple[str, ...]:
    known = [*Kind, *get_args(Remedy)]
    for kind in kinds:
        if kind not in known:
            nearest = get_close_matches(kind.lower(), known) or known
            raise ValueError(f"there is no kind {kind!r}; try {', '.join(nearest)}")
    return kinds


class Webhook(Section):
    format: Format = "json"
    url: Url | Secret | None = None
    # Several sign side by side, while a receiver changes over from one to the next.
    secret: Annotated[tuple[Secret, ...], _as_list] = ()
    routing_key: Secret | None = None
    bearer_token: Secret | None = None
    # An empty list lets everything through.
    models: Annotated[tuple[str, ...], _as_list] = ()
    kinds: Annotated[tuple[str, ...], _as_list, AfterValidator(_known_kinds)] = ()
    severities: Annotated[tuple[Literal["page", "notice"], ...], _as_list] | None = None
    # Also send the incidents that opened and ended within a backfill.
    history: bool = False

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.format == "pagerduty") != (self.routing_key is not None):
            raise ValueError("`format: pagerduty` needs `routing_key`, and no other format has one")
        if self.url is None and self.format != "pagerduty":
            raise ValueError("give the receiver's `url`")
        if self.secret and self.format != "json":
            raise ValueError("only `format: json` is signed with a `secret`")
        if set(self.kinds) & set(get_args(Remedy)) and not self._takes_severity("notice"):
            raise ValueError("a trigger counts as a notice; add `severities: [page, notice]`")
        return self

    def takes(self, classifier: str, kind: str, severity: str) -> bool:
        """A model's name covers its classes."""
        return (
            (not self.models or any(f"{classifier}/".startswith(f"{one}/") for one in self.models))
            and (not self.kinds or kind in self.kinds)
            and self._takes_severity(severity)
        )

    def _takes_severity(self, severity: str) -> bool:
        """Unless told otherwise, a pager gets only pages."""
        usual = ("page",) if self.format == "pagerduty" else ()
        severities = usual if self.severities is None else self.severities
        return not severities or severity in severities

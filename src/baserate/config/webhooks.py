"""Where incidents and triggers are sent, and which of them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from baserate.config.http import Url
from baserate.config.kafka import Secret
from baserate.config.section import Section

Format = Literal["json", "slack", "pagerduty", "alertmanager"]

_as_list = BeforeValidator(lambda item: [item] if isinstance(item, str | dict | Secret) else item)


class Webhook(Section):
    format: Format = "json"
    url: Url | Secret | None = None
    # Several sign side by side, while a receiver changes over from one to the next.
    secret: Annotated[tuple[Secret, ...], _as_list] = ()
    routing_key: Secret | None = None
    bearer_token: Secret | None = None
    # An empty list lets everything through.
    models: Annotated[tuple[str, ...], _as_list] = ()
    kinds: Annotated[tuple[str, ...], _as_list] = ()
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
        return self

    def takes(self, classifier: str, kind: str, severity: str) -> bool:
        """A model's name covers its classes. Unless told otherwise, a pager gets only pages."""
        usual = ("page",) if self.format == "pagerduty" else ()
        severities = usual if self.severities is None else self.severities
        return (
            (not self.models or any(f"{classifier}/".startswith(f"{one}/") for one in self.models))
            and (not self.kinds or kind in self.kinds)
            and (not severities or severity in severities)
        )

"""Who may use the monitor's HTTP port, and the address under which people reach it."""

import ipaddress
import os
from typing import Annotated, Literal

from pydantic import Field

from baserate.config.kafka import Secret
from baserate.config.section import Section
from baserate.errors import BaserateError

TOKEN_VARIABLE = "BASERATE_TOKEN"

Right = Literal["read", "send", "act"]
# Whoever acts has to see what on.
_GRANTS: dict[Right, set[Right]] = {"read": {"read"}, "send": {"send"}, "act": {"act", "read"}}

Url = Annotated[str, Field(pattern=r"^https?://[^\s/?#]+\S*$")]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Tokens(Section):
    read: Secret | None = None
    send: Secret | None = None
    act: Secret | None = None


class Http(Section):
    token: Secret | None = None  # May do everything.
    tokens: Tokens = Tokens()
    # Webhooks link back to it. Left out, they link to the address that is listened on.
    public_url: Url | None = None

    def rights(self) -> dict[str, set[Right]]:
        """What each token may do. Empty if the port is open."""
        rights: dict[str, set[Right]] = {}
        for name, granted in _GRANTS.items():
            if token := _read(getattr(self.tokens, name), f"BASERATE_{name.upper()}_TOKEN"):
                rights.setdefault(token, set()).update(granted)
        if token := _read(self.token, TOKEN_VARIABLE):
            rights[token] = set(_GRANTS)
        return rights

    def token_to(self, right: Right) -> str | None:
        """The narrowest that will do."""
        return next((token for token, held in self.rights().items() if right in held), None)


def _read(secret: Secret | None, variable: str) -> str | None:
    token = secret.read() if secret else os.environ.get(variable) or None
    if token is not None and not (token and token.isascii() and token.isprintable()):
        raise BaserateError("an HTTP token must be printable ASCII, and not empty")
    return token

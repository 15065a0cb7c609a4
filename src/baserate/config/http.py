"""Who may use the monitor's HTTP port, and the address under which people reach it."""

import ipaddress
import os
from typing import Annotated

from pydantic import Field

from baserate.config.kafka import Secret
from baserate.config.section import Section
from baserate.errors import BaserateError

TOKEN_VARIABLE = "BASERATE_TOKEN"

Url = Annotated[str, Field(pattern=r"^https?://[^\s/?#]+\S*$")]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Http(Section):
    token: Secret | None = None
    # Webhooks link back to it. Left out, they link to the address that is listened on.
    public_url: Url | None = None

    def read_token(self) -> str | None:
        token = self.token.read() if self.token else os.environ.get(TOKEN_VARIABLE) or None
        if token is not None and not (token and token.isascii() and token.isprintable()):
            raise BaserateError("the HTTP token must be printable ASCII, and not empty")
        return token

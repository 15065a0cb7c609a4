"""One attempt to deliver to one receiver."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

import httpx
import msgspec
import standardwebhooks

from baserate.config.http import is_loopback
from baserate.config.kafka import Secret
from baserate.config.webhooks import Webhook
from baserate.errors import BaserateError
from baserate.incidents.events import IncidentEvent
from baserate.outputs.webhooks import formats
from baserate.outputs.webhooks.formats import Facts, Line
from baserate.tls import trusted_authorities

PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"
_ALERTMANAGER_PATH = "/api/v2/alerts"
_TIMEOUT_SECONDS = 15
# The body itself is at fault, so sending it again would only hold up the lines behind it.
_HOPELESS = (400, 413, 422)
_GONE = 410


@dataclass(frozen=True)
class Attempt:
    """`detail` never holds the URL, which for Slack is the secret."""

    result: Literal["delivered", "failed", "refused", "gone"]
    detail: str
    retry_after_seconds: float = 0


class Sender:
    """Reads its secrets at once, so that a missing one is found at start and not at night."""

    def __init__(self, name: str, webhook: Webhook, link: str) -> None:
        self.name, self.webhook, self._monitor = name, webhook, link.rstrip("/")
        self._url = _url_of(name, webhook)
        self._signers = [_signer(name, secret) for secret in webhook.secret]
        self._routing_key = webhook.routing_key.read() if webhook.routing_key else ""
        headers = {"Content-Type": "application/json", "User-Agent": "baserate"}
        if webhook.bearer_token:
            headers["Authorization"] = f"Bearer {webhook.bearer_token.read()}"
        self._http = httpx.Client(
            headers=headers,
            timeout=_TIMEOUT_SECONDS,
            verify=trusted_authorities(),
            trust_env=not is_loopback(self._url.host),
        )

    def send(self, line: Line, previous: IncidentEvent | None = None) -> Attempt:
        """`previous` is the last line of the same incident that this receiver was sent."""
        now = datetime.now(UTC)
        for body in self._bodies(line, previous, now):
            attempt = self._post_signed(line, msgspec.json.encode(body), now)
            if attempt.result in ("failed", "gone"):
                break
        return attempt

    def remind(self, alerts: Sequence[IncidentEvent]) -> Attempt:
        """Alertmanager forgets an alert that it is not sent again and again."""
        now = datetime.now(UTC)
        body = [formats.as_alertmanager(alert, self._link(alert), now) for alert in alerts]
        return self._post(msgspec.json.encode(body), {})

    def close(self) -> None:
        self._http.close()

    def _link(self, line: Line) -> str:
        return formats.link_to(self._monitor, line)

    def _bodies(
        self, line: Line, previous: IncidentEvent | None, now: datetime
    ) -> Sequence[object]:
        link = self._link(line)
        match self.webhook.format:
            case "json":
                return [formats.as_json(line, link, previous)]
            case "slack":
                return [formats.as_slack(line, link, previous)]
            case "pagerduty":
                return formats.as_pagerduty(line, link, self._routing_key, previous)
        alerts = [formats.as_alertmanager(line, link, now)]
        # Labels are an alert's identity there, so a sharpened verdict has to end the earlier one.
        if previous and formats.alertmanager_labels(previous) != alerts[0]["labels"]:
            alerts.append(formats.as_alertmanager(previous, link, now, ended=True))
        return [alerts]

    def _post_signed(self, line: Line, body: bytes, now: datetime) -> Attempt:
        # Hashed, as an id may hold no dot, and a header no text of the user's.
        message_id = f"msg_{hashlib.sha256(Facts.of(line).message_id.encode()).hexdigest()[:32]}"
        headers = {"webhook-id": message_id, "webhook-timestamp": str(int(now.timestamp()))}
        if self._signers:
            signatures = (signer.sign(message_id, now, body.decode()) for signer in self._signers)
            headers["webhook-signature"] = " ".join(signatures)
        return self._post(body, headers)

    def _post(self, body: bytes, headers: dict[str, str]) -> Attempt:
        try:
            # Streamed and left unread, so that an endless answer costs nothing.
            with self._http.stream("POST", self._url, content=body, headers=headers) as response:
                status = response.status_code
        except httpx.HTTPError as error:
            return Attempt("failed", type(error).__name__)
        detail = f"HTTP {status}"
        if response.is_success:
            return Attempt("delivered", detail)
        if status in (*_HOPELESS, _GONE):
            return Attempt("gone" if status == _GONE else "refused", detail)
        return Attempt("failed", detail, _seconds_asked(response.headers.get("retry-after", "")))


def check_secrets(webhooks: Mapping[str, Webhook]) -> None:
    for name, webhook in webhooks.items():
        Sender(name, webhook, "").close()


def _url_of(name: str, webhook: Webhook) -> httpx.URL:
    text = webhook.url.read() if isinstance(webhook.url, Secret) else webhook.url or PAGERDUTY_URL
    if webhook.format == "alertmanager":
        text = text.rstrip("/").removesuffix(_ALERTMANAGER_PATH) + _ALERTMANAGER_PATH
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(text)).scheme in ("http", "https") and url.host:
            return url
    raise BaserateError(f"webhooks.{name}.url is not an http or https URL")


def _signer(name: str, secret: Secret) -> standardwebhooks.Webhook:
    try:
        return standardwebhooks.Webhook(secret.read())
    except (ValueError, standardwebhooks.webhooks.EmptyWebhookSecretError):
        raise BaserateError(
            f"webhooks.{name}.secret must be base64, as from `openssl rand -base64 32`"
        ) from None


def _seconds_asked(retry_after: str) -> float:
    """The header holds either seconds or a date."""
    try:
        if retry_after.isdigit():
            return float(retry_after)
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0

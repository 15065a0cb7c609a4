"""kafka-python clients that connect and sign in as the configuration says."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError
from kafka.net.sasl.oauth import AbstractTokenProvider

from baserate.config.kafka import Kafka, Secret, Tls
from baserate.config.time import SECOND
from baserate.errors import BaserateError

CONNECT_TIMEOUT_MS = 10_000
# The library's 30 s would leave a worker idle long after its broker is back.
LONGEST_RECONNECT_WAIT_MS = 1_000
# An admin client cannot reach a broker that is new, or back, until it has fetched the list again.
BROKER_LIST_AGE_MS = 5_000


class KafkaUnreachableError(BaserateError):
    """No broker let us in. It may be restarting."""


def patience(kafka: Kafka) -> float:
    """Seconds to wait for a call that may have to sit out a dead worker's session."""
    return 2 * kafka.session_timeout / SECOND


def open_consumer(kafka: Kafka, client: type = KafkaConsumer, **settings: Any) -> KafkaConsumer:
    """A consumer that sees only committed records, and commits nothing by itself."""
    defaults = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
    }
    return _connect(client, kafka, defaults | settings)


def open_producer(kafka: Kafka, client: type = KafkaProducer, **settings: Any) -> KafkaProducer:
    return _connect(client, kafka, {"metrics_enabled": False} | settings)


def open_admin(kafka: Kafka) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, kafka, {"metadata_max_age_ms": BROKER_LIST_AGE_MS})


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """For one-off work, where nobody will try again but the user."""
    try:
        yield
    except KafkaError as error:
        raise BaserateError(f"{failure}: {error}") from None


def _connect(client: type, kafka: Kafka, settings: dict[str, Any]) -> Any:
    try:
        return client(**_connection(kafka) | settings)
    except KafkaError as error:
        raise KafkaUnreachableError(
            f"cannot connect to Kafka at {', '.join(kafka.bootstrap_servers)} ({error}); "
            "check kafka.bootstrap_servers, kafka.tls and kafka.sasl"
        ) from None


def _connection(kafka: Kafka) -> dict[str, Any]:
    transport = "SSL" if kafka.tls else "PLAINTEXT"
    settings: dict[str, Any] = {
        "bootstrap_servers": list(kafka.bootstrap_servers),
        "client_id": kafka.name,
        "bootstrap_timeout_ms": CONNECT_TIMEOUT_MS,
        "reconnect_backoff_max_ms": LONGEST_RECONNECT_WAIT_MS,
        "security_protocol": f"SASL_{transport}" if kafka.sasl else transport,
        "ssl_context": kafka.tls and _tls_context(kafka.tls),
    }
    if sasl := kafka.sasl:
        if sasl.mechanism == "AWS_MSK_IAM":
            _check_aws_settings()
        settings |= {
            "sasl_mechanism": sasl.mechanism,
            "sasl_plain_username": sasl.username,
            "sasl_plain_password": sasl.password and sasl.password.read(),
            "sasl_oauth_token_provider": sasl.token and _StoredToken(sasl.token, sasl.extensions),
        }
    return settings


def _tls_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        # Python 3.13 changed both defaults. Private authorities, made as Kafka's guides show, lack
        # extensions that strict checking wants, and Java's clients take them.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if tls.certificate_file:
            # An empty password fails at once, where none at all would prompt on the terminal.
            password = tls.key_password.read() if tls.key_password else ""
            context.load_cert_chain(tls.certificate_file, tls.key_file, password)
    except OSError as error:
        raise BaserateError(f"cannot load the files under kafka.tls: {error}") from None
    return context


def _check_aws_settings() -> None:
    """kafka-python would find these faults on its network thread, and report only a time-out."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
        from botocore.session import Session
    except ImportError:
        raise BaserateError("AWS_MSK_IAM needs botocore: pip install '.[aws]'") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise BaserateError("AWS_MSK_IAM needs the cluster's region in AWS_DEFAULT_REGION")
        if not (credentials := session.get_credentials()):
            raise NoCredentialsError
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        # A role's credentials come over the network, so a running worker tries again.
        raise KafkaUnreachableError(f"cannot sign in to Kafka with AWS_MSK_IAM: {error}") from None


class _StoredToken(AbstractTokenProvider):  # type: ignore[misc]
    """Read anew for each connection, so that a token file may be rotated."""

    def __init__(self, secret: Secret, extensions: dict[str, str]) -> None:
        secret.read()  # A missing token is reported now, and not from a network thread.
        self._secret, self._extensions = secret, extensions

    def token(self) -> str:
        return self._secret.read()

    def extensions(self) -> dict[str, str]:
        return self._extensions

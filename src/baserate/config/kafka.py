"""Where the workers find Kafka, and how they sign in."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from baserate.config.section import Section
from baserate.config.time import MINUTE, SECOND, Duration
from baserate.errors import BaserateError

# Every shard adds a fixed cost to each step, and a shard is the most that one core joins.
DEFAULT_SHARDS = 4
MAX_SHARDS = 256

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
# As RFC 7628 allows them. Anything else would break out of the sign-in message.
ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]
Servers = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda item: item.replace(",", " ").split() if isinstance(item, str) else item),
    Field(min_length=1),
]


class Secret(Section):
    """Names where a secret is kept, so that the configuration can be committed and shown."""

    env: str | None = None
    file: Path | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give one of `env` and `file`")
        return self

    def read(self) -> str:
        try:
            return self.file.read_text().strip() if self.file else os.environ[str(self.env)]
        except KeyError:
            raise BaserateError(f"the environment variable {self.env} is not set") from None
        except OSError as error:
            raise BaserateError(f"cannot read the secret in {self.file}: {error}") from None


class Tls(Section):
    """Without `ca_file`, the system's authorities are trusted. The host name is always checked."""

    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_password: Secret | None = None


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None
    extensions: dict[ExtensionName, ExtensionValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.extensions and self.mechanism != "OAUTHBEARER":
            raise ValueError("only OAUTHBEARER takes `extensions`")
        if self.mechanism == "AWS_MSK_IAM":
            if self.username or self.password or self.token:
                raise ValueError("AWS_MSK_IAM takes its credentials from AWS's own settings")
        elif self.mechanism == "OAUTHBEARER":
            if self.token is None:
                raise ValueError("OAUTHBEARER needs `token`")
        elif self.username is None or self.password is None:
            raise ValueError(f"{self.mechanism} needs `username` and `password`")
        return self


class Kafka(Section):
    bootstrap_servers: Servers
    decisions: TopicName = "decisions"
    labels: TopicName | None = "labels"
    # Begins the name of the consumer group and of each topic that the workers create.
    name: TopicName = "baserate"
    shards: int = Field(DEFAULT_SHARDS, gt=0, le=MAX_SHARDS)
    replication: int | None = Field(None, gt=0)
    session_timeout: Duration = Field(30 * SECOND, ge=SECOND)
    checkpoint_every: Duration = 5 * MINUTE
    tls: Tls | None = None
    sasl: Sasl | None = None

    @model_validator(mode="after")
    def _two_topics(self) -> Self:
        if self.decisions == self.labels:
            raise ValueError("`decisions` and `labels` must be different topics")
        return self

    @model_validator(mode="after")
    def _iam_is_encrypted(self) -> Self:
        if self.sasl and self.sasl.mechanism == "AWS_MSK_IAM" and not self.tls:
            raise ValueError("AWS_MSK_IAM needs TLS; add `tls: {}`")
        return self

"""TLS, each SASL mechanism and a worker's rights, on a real broker that demands them."""

import base64
import json
import signal
import socket
import ssl
import time

import pytest
import yaml
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from baserate.config.kafka import Kafka
from baserate.errors import BaserateError
from baserate.runtime.kafka.client import clients
from tests.kafka.fleet import PATIENCE_SECONDS, Fleet
from tests.kafka.gateway import Gateway, assert_all_clients_work, self_signed
from tests.support.kafka import broker_or_skip

PASSWORD = "correct-horse"
MODULES = "org.apache.kafka.common.security"
# As docs/kafka.md lists them.
RIGHTS = {
    "inputs": ["READ"],
    "group": ["READ"],
    "own topics": ["CREATE", "READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS"],
    "transactions": ["WRITE"],
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    for name in ("broker", "client", "stranger"):
        self_signed(folder, name)
    logins = {
        "plain": f'plain.PlainLoginModule required user_monitor="{PASSWORD}";',
        "scram-sha-256": "scram.ScramLoginModule required;",
        "scram-sha-512": "scram.ScramLoginModule required;",
        "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";',
    }
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "client.crt",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(logins).upper(),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:monitor;User:CN=client",
    } | {
        f"listener.name.sasl_ssl.{name}.sasl.jaas.config": f"{MODULES}.{login}"
        for name, login in logins.items()
    }
    with broker_or_skip(folder, properties=properties, listeners=["SSL", "SASL_SSL"]) as broker:
        with clients.open_admin(Kafka(bootstrap_servers=broker.servers)) as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                for name in ("monitor", "worker"):
                    user = UserScramCredentialUpsertion(name, mechanism, PASSWORD)
                    assert admin.alter_user_scram_credentials([user]) == {name: None}
        yield broker


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)


def settings(broker, sasl=None, **tls):
    port = broker.ports["SASL_SSL" if sasl else "SSL"]
    tls = {"ca_file": broker.folder / "broker.crt"} | tls
    return Kafka(bootstrap_servers=f"127.0.0.1:{port}", tls=tls, sasl=sasl)


def login(mechanism):
    return {"mechanism": mechanism, "username": "monitor", "password": {"env": "KAFKA_PASSWORD"}}


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_password_from_the_environment_signs_in(broker, mechanism):
    assert_all_clients_work(broker.servers, settings(broker, login(mechanism)))


def test_a_token_from_a_file_signs_in(broker, tmp_path):
    parts = [{"alg": "none"}, {"sub": "monitor", "exp": int(time.time()) + 600}]
    encoded = [base64.urlsafe_b64encode(json.dumps(one).encode()).rstrip(b"=") for one in parts]
    (tmp_path / "token").write_bytes(b".".join(encoded) + b".\n")
    sasl = {"mechanism": "OAUTHBEARER", "token": {"file": tmp_path / "token"}}
    assert_all_clients_work(broker.servers, settings(broker, sasl))


def test_a_client_certificate_signs_in(broker):
    files = {
        "certificate_file": broker.folder / "client.crt",
        "key_file": broker.folder / "client.key",
    }
    assert_all_clients_work(broker.servers, settings(broker, **files))


def test_a_wrong_password_is_refused_and_never_shown(broker, monkeypatch, caplog):
    monkeypatch.setattr(clients, "CONNECT_TIMEOUT_MS", 1500)
    monkeypatch.setenv("KAFKA_PASSWORD", "mistyped-horse")
    with caplog.at_level("INFO"), pytest.raises(BaserateError, match=r"kafka\.sasl") as refusal:
        clients.open_admin(settings(broker, login("SCRAM-SHA-512")))
    assert "horse" not in f"{refusal.value} {caplog.text}"


def test_a_broker_that_the_authority_did_not_sign_is_refused(broker, monkeypatch):
    monkeypatch.setattr(clients, "CONNECT_TIMEOUT_MS", 1000)
    with pytest.raises(BaserateError, match=r"kafka\.tls"):
        clients.open_admin(settings(broker, login("PLAIN"), ca_file=broker.folder / "stranger.crt"))


def test_an_authority_that_strict_checking_refuses_is_trusted(broker, tmp_path, monkeypatch):
    """As `openssl req -x509` makes one: with no key usage. Python is strict from 3.13 on."""
    self_signed(tmp_path, "authority")
    self_signed(tmp_path, "signed", "-CA", "authority.crt", "-CAkey", "authority.key")
    stock = ssl.create_default_context

    def strict(*purpose, **options):
        context = stock(*purpose, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    with Gateway(broker.servers, tmp_path / "signed.pem") as gateway:
        authority = tmp_path / "authority.crt"
        with (
            socket.create_connection(gateway.server_address) as plain,
            pytest.raises(ssl.SSLCertVerificationError, match="key usage"),
        ):
            strict(cafile=authority).wrap_socket(plain, server_hostname="127.0.0.1")
        kafka = Kafka(bootstrap_servers=gateway.servers, tls={"ca_file": authority})
        assert_all_clients_work(broker.servers, kafka)


def test_a_missing_secret_is_named(broker, monkeypatch):
    monkeypatch.delenv("KAFKA_PASSWORD")
    with pytest.raises(BaserateError, match="KAFKA_PASSWORD is not set"):
        clients.open_admin(settings(broker, login("PLAIN")))


def fleet_with_rights(broker, folder, settings, without=None):
    """Its workers sign in as a user who has `RIGHTS` and no others."""
    fleet = Fleet(broker.servers, folder, settings, checkpoint_every="2s")
    signed_in = {
        "bootstrap_servers": f"127.0.0.1:{broker.ports['SASL_SSL']}",
        "tls": {"ca_file": str(broker.folder / "broker.crt")},
        "sasl": login("SCRAM-SHA-512") | {"username": "worker"},
    }
    fleet.config.write_text(
        yaml.safe_dump(settings | {"kafka": fleet.settings["kafka"] | signed_in})
    )
    name, prefixed = fleet.kafka.name, ACLResourcePatternType.PREFIXED
    resources = {
        "inputs": [ResourcePattern(ResourceType.TOPIC, topic) for topic in fleet.inputs.values()],
        "group": [ResourcePattern(ResourceType.GROUP, name)],
        "own topics": [ResourcePattern(ResourceType.TOPIC, f"{name}-", prefixed)],
        "transactions": [ResourcePattern(ResourceType.TRANSACTIONAL_ID, f"{name}-", prefixed)],
    }
    granted = [
        ACL("User:worker", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
        for kind, operations in RIGHTS.items()
        for operation in operations
        for resource in resources[kind]
        if (kind, operation) != without
    ]
    with clients.open_admin(fleet.kafka) as admin:
        assert not admin.create_acls(granted)["failed"]
    return fleet


def test_a_worker_needs_no_more_than_the_documented_rights(broker, history, tmp_path):
    with fleet_with_rights(broker, tmp_path, history.settings) as fleet:
        fleet.send(history.events[:2_000])
        worker = fleet.add()
        fleet.await_counted()
        worker.stop(signal.SIGKILL)
        fleet.send(history.events[2_000:4_000])
        worker.start()
        fleet.await_counted()
        assert fleet.decisions_counted() == fleet.decisions_sent
        assert worker.stop() == 0
        assert "authoriz" not in worker.log.read_text().lower()


@pytest.mark.parametrize(
    ("right", "message"),
    [
        (("inputs", "READ"), "denies this user the right to read"),
        (("own topics", "DESCRIBE_CONFIGS"), "grant DescribeConfigs"),
        (("group", "READ"), "GroupAuthorizationFailed"),
    ],
)
def test_a_worker_that_lacks_a_right_stops_and_names_it(broker, history, tmp_path, right, message):
    with fleet_with_rights(broker, tmp_path, history.settings, without=right) as fleet:
        worker = fleet.add()
        assert worker.process.wait(PATIENCE_SECONDS) == 2
        assert message in worker.log.read_text()

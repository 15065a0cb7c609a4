"""What managed services ask of a client, behind a gateway that asks the same."""

import json
import os
import struct
import uuid

import pytest
import yaml
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from kafka.admin import ConfigResource

from baserate.config.kafka import Kafka
from baserate.errors import BaserateError
from baserate.runtime.kafka.client.clients import open_admin
from baserate.runtime.kafka.client.topics import Topics
from tests.kafka.fleet import PATIENCE_SECONDS, Fleet
from tests.kafka.gateway import Gateway, assert_all_clients_work, self_signed

IAM = {"mechanism": "AWS_MSK_IAM"}
MADE_UP = Credentials("made-up-key", "made-up-secret", "made-up/session+token")
REGION = "eu-west-1"
TUNING = ["segment.bytes", "segment.ms", "min.insync.replicas", "unclean.leader.election.enable"]
DESCRIBE_PRODUCERS = 61


@pytest.fixture(autouse=True)
def aws_settings(monkeypatch):
    """botocore finds these and nothing else: no file, no role and no metadata service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    files = ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"]
    settings = dict.fromkeys(files, os.devnull) | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ACCESS_KEY_ID": MADE_UP.access_key,
        "AWS_SECRET_ACCESS_KEY": MADE_UP.secret_key,
        "AWS_SESSION_TOKEN": MADE_UP.token,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    self_signed(folder, "gateway")
    return folder / "gateway.pem"


def through(gateway, certificate):
    authority = str(certificate.with_suffix(".crt"))
    return {"bootstrap_servers": gateway.servers, "tls": {"ca_file": authority}}


def refusing(*settings):
    """The broker is sent names that it does not know, and refuses them."""
    return {name.encode(): name.upper().encode() for name in settings}


def test_iam_signs_in_with_the_signature_that_botocore_gives(kafka_servers, certificate):
    with Gateway(kafka_servers, certificate) as gateway:
        assert_all_clients_work(kafka_servers, Kafka(**through(gateway, certificate), sasl=IAM))
    said = json.loads(gateway.sign_ins[-1])
    request = AWSRequest("GET", "https://127.0.0.1/?Action=kafka-cluster%3AConnect")
    request.context["timestamp"] = said["x-amz-date"]
    signer = SigV4QueryAuth(MADE_UP, "kafka-cluster", REGION, expires=900)
    signer._modify_request_before_signing(request)
    signed = signer.string_to_sign(request, signer.canonical_request(request))
    assert said["x-amz-signature"] == signer.signature(signed, request)


@pytest.mark.parametrize(
    ("unset", "message"),
    [
        ("AWS_DEFAULT_REGION", "region in AWS_DEFAULT_REGION"),
        ("AWS_ACCESS_KEY_ID", "Unable to locate credentials"),
        ("AWS_SECRET_ACCESS_KEY", "missing: AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_what_iam_lacks_is_named(kafka_servers, monkeypatch, unset, message):
    monkeypatch.delenv(unset)
    with pytest.raises(BaserateError, match=message):
        open_admin(Kafka(bootstrap_servers=kafka_servers, tls={}, sasl=IAM))


def test_oauth_sends_its_extensions_with_the_token(kafka_servers, certificate, monkeypatch):
    monkeypatch.setenv("KAFKA_TOKEN", "made-up")
    extensions = {"logicalCluster": "lkc-1", "identityPoolId": "pool-2"}
    sasl = {"mechanism": "OAUTHBEARER", "token": {"env": "KAFKA_TOKEN"}, "extensions": extensions}
    with Gateway(kafka_servers, certificate) as gateway:
        assert_all_clients_work(kafka_servers, Kafka(**through(gateway, certificate), sasl=sasl))
    assert set(gateway.sign_ins) == {
        b"n,,\x01auth=Bearer made-up\x01logicalCluster=lkc-1\x01identityPoolId=pool-2\x01\x01"
    }


@pytest.mark.parametrize(
    ("sasl", "message"),
    [
        (IAM, "needs TLS"),
        (IAM | {"username": "monitor"}, "AWS's own settings"),
        (IAM | {"extensions": {"logicalCluster": "lkc-1"}}, "only OAUTHBEARER"),
        ({"mechanism": "OAUTHBEARER", "extensions": {"a": "b\x01c=d"}}, "pattern"),
    ],
)
def test_a_sign_in_that_cannot_work_is_refused(sasl, message):
    with pytest.raises(ValueError, match=message):
        Kafka(bootstrap_servers="127.0.0.1:9092", sasl=sasl)


def prepare(servers, certificate, refused):
    """Returns the settings that the rows topic was given."""
    with Gateway(servers, certificate, refusing(*refused)) as gateway:
        kafka = Kafka(**through(gateway, certificate), name=f"m{uuid.uuid4().hex[:8]}")
        with open_admin(kafka) as admin:
            Topics(kafka).prepare(admin)
    with open_admin(Kafka(bootstrap_servers=servers)) as admin:
        (given,) = admin.describe_configs([ConfigResource("topic", Topics(kafka).rows)])[
            "topic"
        ].values()
    return {key for key, one in given.items() if one["config_source"] == "DYNAMIC_TOPIC_CONFIG"}


@pytest.mark.parametrize("refused", [TUNING, TUNING[-1:]])
def test_only_the_refused_settings_are_left_out(kafka_servers, certificate, refused, caplog):
    given = prepare(kafka_servers, certificate, refused)
    assert given == {"cleanup.policy", "retention.ms", "retention.bytes", *TUNING} - set(refused)
    assert [name for name in TUNING if name in caplog.text] == refused


def test_a_service_that_would_expire_the_state_is_refused(kafka_servers, certificate):
    with pytest.raises(BaserateError, match=r"cannot create .*RETENTION\.MS"):
        prepare(kafka_servers, certificate, ["retention.ms"])


def test_a_worker_names_a_request_that_the_service_lacks(
    kafka_servers, certificate, history, tmp_path
):
    hidden = {struct.pack(">3h", DESCRIBE_PRODUCERS, 0, 0): struct.pack(">3h", 10_000, 0, 0)}
    with (
        Gateway(kafka_servers, certificate, hidden) as gateway,
        Fleet(kafka_servers, tmp_path, history.settings) as fleet,
    ):
        kafka = fleet.settings["kafka"] | through(gateway, certificate) | {"sasl": IAM}
        fleet.config.write_text(yaml.safe_dump(fleet.settings | {"kafka": kafka}))
        worker = fleet.add()
        assert worker.process.wait(PATIENCE_SECONDS) == 2
        assert "DescribeProducers" in worker.log.read_text()

"""A real Apache Kafka broker on loopback, for tests and benchmarks.

The jars come from Maven Central on first use, or from the folder that `BASERATE_KAFKA_LIBS` names.
`BASERATE_KAFKA_VERSION` chooses another release.
`BASERATE_TEST_KAFKA=host:port` makes the shared `kafka_servers` fixture use a running broker.
"""

import base64
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from kafka import KafkaAdminClient

POM = Path(__file__).with_name("kafka-pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
# The quick compiler alone and the serial collector: the broker starts in half the time.
QUICK_JVM = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
START_SECONDS = 120
VERSION = os.environ.get("BASERATE_KAFKA_VERSION", "4.4.0")
OLDEST_VERSION = "3.0.0"


class KafkaMissingError(Exception):
    pass


def free_port():
    """Below the system's own range, so that no connection takes it before its server starts."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(10_000, 32_768)))
            return probe.getsockname()[1]


def kafka_jars(version):
    named = version == VERSION and os.environ.get("BASERATE_KAFKA_LIBS")
    jars = Path(named or CACHE / f"kafka-{version}")
    if not shutil.which("java") or not (jars.exists() or shutil.which("mvn")):
        raise KafkaMissingError("the Kafka tests need Java 17+ and Maven")
    if not jars.exists():
        jars.parent.mkdir(parents=True, exist_ok=True)
        partial = tempfile.mkdtemp(dir=jars.parent)
        options = ["-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
        options += [f"-Dkafka.version={version}"]
        subprocess.run(["mvn", "-q", "-B", "-f", POM, COPY_JARS, *options], check=True)
        with suppress(OSError):  # Another test process has fetched them meanwhile.
            Path(partial).rename(jars)
    return jars


class Broker:
    """One KRaft node with its data in `folder`. As a context manager, it starts and stops.

    `listeners` adds listeners by security protocol, each on `ports[protocol]`. A folder that has
    data already is opened as it is.
    """

    def __init__(self, folder, properties=None, listeners=(), jvm=QUICK_JVM, version=VERSION):
        self.folder = Path(folder)
        self.ports = {name: free_port() for name in ("PLAINTEXT", "CONTROLLER", *listeners)}
        self.servers = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self._java = ["java", *jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        self._java += ["-cp", f"{kafka_jars(version)}/*"]
        self._given = properties or {}
        self._properties = self._default_properties() | self._given
        self._process = None

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        settings = self.folder / "server.properties"
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "broker.log").open("ab") as log:
            output = {"stdout": log, "stderr": subprocess.STDOUT}
            if not settings.exists():
                settings.write_text("".join(f"{k}={v}\n" for k, v in self._properties.items()))
                cluster = base64.urlsafe_b64encode(b"baserate-testing").decode().rstrip("=")
                storage = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", settings]
                storage += ["--ignore-formatted"]
                subprocess.run([*self._java, *storage], check=True, **output)
            self._process = subprocess.Popen([*self._java, "kafka.Kafka", settings], **output)
        try:
            self._await_listening()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self, gently=False):
        if gently:
            self._process.terminate()
        else:
            self._process.kill()
        self._process.wait()

    def restart(self, gently=True):
        self.stop(gently)
        self.start()

    def companion(self, folder, node_id):
        """Another broker of this cluster, not yet started. This node stays the only controller."""
        other = Broker(folder, self._given)
        address = f"PLAINTEXT://{other.servers}"
        other._properties |= {
            "node.id": node_id,
            "process.roles": "broker",
            "controller.quorum.voters": self._properties["controller.quorum.voters"],
            "listeners": address,
            "advertised.listeners": address,
        }
        return other

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _await_listening(self):
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                listening = probe.connect_ex(("127.0.0.1", self.ports["PLAINTEXT"])) == 0
            if listening:
                KafkaAdminClient(bootstrap_servers=self.servers).close()
                return
            time.sleep(0.1)
        raise RuntimeError(f"Kafka did not start:\n{(self.folder / 'broker.log').read_text()}")

    def _default_properties(self):
        addresses = {name: f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()}
        for_clients = [address for name, address in addresses.items() if name != "CONTROLLER"]
        protocols = {name: name for name in self.ports} | {"CONTROLLER": "PLAINTEXT"}
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(addresses.values()),
            "advertised.listeners": ",".join(for_clients),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.cleaner.backoff.ms": 1000,
            # Short waits, so that failovers take seconds.
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 6000,
        }


def create_topics(servers, **partitions):
    """Create a topic for each keyword, under a name no other test has. Returns those names."""
    names = {key: f"{key}-{uuid.uuid4().hex[:8]}" for key in partitions}
    kept = {"configs": {"retention.ms": "-1"}}  # Or the broker deletes back-dated records mid-test.
    topics = {names[key]: {"num_partitions": count} | kept for key, count in partitions.items()}
    with KafkaAdminClient(bootstrap_servers=servers) as admin:
        admin.create_topics(topics, wait_for_metadata=True)
    return names


def broker_or_skip(folder, **options):
    try:
        return Broker(folder, **options)
    except KafkaMissingError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def kafka_servers(tmp_path_factory):
    """`host:port` of a broker that all tests share: do not restart it, and use fresh names."""
    if named := os.environ.get("BASERATE_TEST_KAFKA"):
        yield named
    else:
        with broker_or_skip(tmp_path_factory.mktemp("kafka")) as broker:
            yield broker.servers

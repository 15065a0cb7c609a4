"""The services of docker-compose.yml, run as plain processes on loopback.

Their commands and files are used as they are, but for container addresses and paths.
"""

import json
import os
import re
import sys
from pathlib import Path

from tests.support.kafka import broker_or_skip, free_port
from tests.support.prometheus import ROOT, program, run, running
from tests.support.serve import BASERATE

SECRETS = {
    "BASERATE_TOKEN": "a token for tests",
    "BASERATE_READ_TOKEN": "another",
    "GRAFANA_PASSWORD": "a password for tests",
}
_PROGRAMS = {
    "prom/prometheus": ["prometheus"],
    "prom/alertmanager": ["alertmanager", "prometheus-alertmanager"],
}


def compose_command(*arguments):
    """The developer's own .env must not be read."""
    file = ROOT / "docker-compose.yml"
    return [program("docker-compose"), f"--file={file}", f"--env-file={os.devnull}", *arguments]


def compose_config(**variables):
    command = compose_command("config", "--format=json")
    return json.loads(run(*command, env=os.environ | SECRETS | variables))


class Stack:
    def __init__(self, config, folder):
        self._services, self._secrets, self._folder = config["services"], config["secrets"], folder
        # By each container address: a service's name or alias, and the port that it listens on.
        self._ports = {}
        for name, service in self._services.items():
            settings = [*service["command"]] if service["command"] else []
            settings.append(service.get("environment", {}).get("KAFKA_LISTENERS", ""))
            aliases = (service["networks"]["default"] or {}).get("aliases", [])
            for port in re.findall(r"(?:0\.0\.0\.0:|://:|--port=)(\d+)", " ".join(settings)):
                free = free_port()
                self._ports |= {f"{host}:{port}": free for host in (name, *aliases)}

    def url(self, address):
        return f"http://127.0.0.1:{self._ports[address]}"

    def log(self, name):
        return (self._folder / name / "log").read_text()

    def broker(self):
        environment = self._services["kafka"]["environment"]
        properties = {
            key.removeprefix("KAFKA_").lower().replace("_", "."): self._local("kafka", value)
            for key, value in environment.items()
            if key.startswith("KAFKA_")
        }
        broker = broker_or_skip(self._folder / "kafka", properties=properties)
        broker.ports["PLAINTEXT"] = self._ports["kafka:9092"]
        broker.servers = f"127.0.0.1:{broker.ports['PLAINTEXT']}"
        return broker

    def service(self, name):
        service = self._services[name]
        for source, target in self._files(service):
            path = Path(self._local(name, target))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self._local(name, source))
        words = [*(service["entrypoint"] or []), *service["command"]]
        words = [self._local(name, word) for word in words]
        if service["entrypoint"]:
            command = [sys.executable, *words[1:]]
        elif "image" in service:
            command = [program(*_PROGRAMS[service["image"].split(":")[0]]), *words]
        else:
            command = [*BASERATE, *words]
        environment = os.environ | service.get("environment", {})
        return running(command, self._folder / name / "log", env=environment)

    def _files(self, service):
        """The text of each mounted file and secret, with its path in the container."""
        for mount in service["volumes"]:
            if mount["type"] == "bind":
                yield Path(mount["source"]).read_text(), mount["target"]
        for secret in service.get("secrets", []):
            yield SECRETS[self._secrets[secret["source"]]["environment"]], secret["target"]

    def _local(self, name, text):
        """An address that no service listens on is a KeyError, as it would fail in Docker too."""

        def address(match):
            host = name if match[1] in ("", "0.0.0.0", "127.0.0.1") else match[1]
            return f"127.0.0.1:{self._ports[f'{host}:{match[2]}']}"

        service = self._services[name]
        mounts = [mount["target"] for mount in service["volumes"] + service.get("secrets", [])]
        paths = rf"(?<![\w:/.])(?:{'|'.join(map(re.escape, mounts))})"
        text = re.sub(r"([\w.-]*):(\d{4})\b", address, text)
        text = re.sub(r"--port=(\d+)", lambda m: f"--port={self._ports[f'{name}:{m[1]}']}", text)
        text = text.replace("--host=0.0.0.0", "--host=127.0.0.1")
        return re.sub(paths, lambda match: f"{self._folder / name}{match[0]}", text)

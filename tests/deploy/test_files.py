import configparser
import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer
import yaml

from baserate.cli import commands
from baserate.config import load_config
from baserate.demo.simulation import simulate
from baserate.outputs.prometheus.reference import reference_page
from tests.deploy.compose import SECRETS, compose_command, compose_config
from tests.support.prometheus import ROOT, program, run

DEPLOY = ROOT / "deploy"


def parsed_options(words):
    """As the real command line reads them; it raises on a word that it does not know."""
    command = typer.main.get_command(commands).commands[words[0]]
    return command.make_context(words[0], words[1:]).params


@pytest.fixture(scope="module")
def services():
    return compose_config()["services"]


def test_compose_pins_images_checks_health_and_stays_on_loopback(services):
    images = [service["image"] for service in services.values() if "image" in service]
    images += re.findall(r"^FROM (\S+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    assert all(re.search(r":v?\d+\.\d+\.\d+", image) for image in images)
    assert [name for name in services if "healthcheck" not in services[name]] == ["traffic"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_password(missing):
    environment = os.environ | SECRETS | {missing: ""}
    done = subprocess.run(
        compose_command("config"), env=environment, capture_output=True, text=True
    )
    assert done.returncode and missing in done.stderr


def test_make_writes_each_password_once_for_its_owner_alone(tmp_path):
    def made():
        run("make", f"--file={ROOT / 'Makefile'}", f"--directory={tmp_path}", ".env")
        return dict(line.split("=") for line in (tmp_path / ".env").read_text().splitlines())

    secrets = made()
    assert made() == secrets and secrets.keys() == SECRETS.keys()
    assert len({one for one in secrets.values() if len(one) == 32}) == len(SECRETS)
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0


def test_grafana_is_given_the_dashboards_and_prometheus(services):
    mounts = {mount["target"]: mount["source"] for mount in services["grafana"]["volumes"]}
    provisioned = {}
    for target, source in mounts.items():
        if target.startswith("/etc/grafana/provisioning/"):
            provisioned |= yaml.safe_load((ROOT / source).read_text())
    (provider,), (source,) = provisioned["providers"], provisioned["datasources"]
    assert mounts[provider["options"]["path"]] == str(ROOT / "dashboards/grafana")
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    scraping = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    assert source["jsonData"]["timeInterval"] == scraping["global"]["scrape_interval"]


def test_the_composed_model_is_the_demos():
    model = load_config(DEPLOY / "compose/baserate.yaml").models["fraud"]
    demo = simulate(days=1, per_day=10).config.models["fraud"]
    assert model.model_copy(update={"review_capacity": None}) == demo


def test_the_alerting_rules_pass_their_cases():
    rules, cases = DEPLOY / "prometheus/rules.yml", DEPLOY / "prometheus/rules.test.yml"
    run(program("promtool"), "check", "rules", "--lint-fatal", rules)
    run(program("promtool"), "test", "rules", cases)
    assert set(re.findall(r"alert: (\w+)", rules.read_text())) == set(
        re.findall(r"alertname: (\w+)", cases.read_text())
    )
    metrics = set(re.findall(r"baserate_\w+", rules.read_text()))
    assert metrics <= set(re.findall(r"`(baserate_\w+)`", reference_page()))


def test_kubernetes_runs_a_worker_with_its_own_volume(tmp_path):
    built = run(program("kustomize"), "build", DEPLOY / "kubernetes")
    objects = {one["kind"]: one for one in yaml.safe_load_all(built)}
    workers = objects["StatefulSet"]["spec"]
    pod = workers["template"]["spec"]
    (container,) = pod["containers"]
    options = parsed_options(container["args"])
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}

    assert container["image"] == f"baserate:{version('baserate')}"
    assert str(options["data"]).startswith(
        mounts[workers["volumeClaimTemplates"][0]["metadata"]["name"]]
    )
    assert options["port"] == container["ports"][0]["containerPort"]
    assert objects["Service"]["spec"]["selector"] == workers["template"]["metadata"]["labels"]
    assert f"USER {pod['securityContext']['runAsUser']}" in (DEPLOY / "Dockerfile").read_text()
    assert "Secret" not in objects
    ((name, text),) = objects["ConfigMap"]["data"].items()
    assert str(options["config"]) == f"{mounts['config']}/{name}"
    (tmp_path / name).write_text(text)
    assert load_config(tmp_path / name).kafka


def test_the_systemd_unit_is_valid(tmp_path):
    text = (DEPLOY / "systemd/baserate.service").read_text()
    unit = configparser.ConfigParser()
    unit.read_string(text)
    executable, *words = shlex.split(unit["Service"]["ExecStart"])
    assert str(parsed_options(words)["data"]) == f"/var/lib/{unit['Service']['StateDirectory']}"
    # It checks that the program exists, and only warns of a key that it does not know.
    (tmp_path / "baserate.service").write_text(text.replace(executable, sys.executable))
    command = [program("systemd-analyze"), "verify", tmp_path / "baserate.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "baserate.service" in done.stderr) == (0, False), done.stderr

"""Every module imports with no extra, and the files that are not Python came along."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import baserate
from baserate.demo.simulation import simulate

# It writes the repository's dashboards, with a tool from the `dev` extra.
FOR_DEVELOPERS = ("baserate.outputs.dashboards.grafana", "baserate.outputs.dashboards.panels")


def run(*arguments):
    subprocess.run([Path(sys.executable).with_name("baserate"), *arguments], check=True)


if __name__ == "__main__":
    assert Path(baserate.__file__).is_relative_to(sys.prefix)
    for module in pkgutil.walk_packages(baserate.__path__, "baserate."):
        if module.name not in ("baserate.__main__", *FOR_DEVELOPERS):
            importlib.import_module(module.name)
    assert baserate.Calibrator([0, 1], [0, 0.5])(0.5) == 0.25

    simulate(days=5, per_day=500).write(Path("log"))
    run("init", "log/decisions.parquet", "log/labels.parquet", "--force")
    files = "--decisions=log/decisions.parquet", "--labels=log/labels.parquet"
    run("replay", "--config=baserate.yaml", *files, "--out=out")
    assert "Plotly" in Path("out/report.html").read_text(encoding="utf-8")

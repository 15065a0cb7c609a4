import json

import pytest
import yaml
from typer.testing import CliRunner

from baserate.cli import commands
from tests.advice.test_commands import MODEL


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(arguments, rows, models=None, labels=None, code=0, **settings):
        (tmp_path / "baserate.yaml").write_text(
            yaml.safe_dump({"models": models or {"m": MODEL}} | settings, sort_keys=False)
        )
        rows.to_parquet("decisions.parquet")
        arguments = [*arguments.split(), "--decisions", "decisions.parquet"]
        if labels is not None:
            labels.to_parquet("labels.parquet")
            arguments += ["--labels", "labels.parquet"]
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output[:2_000]
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run

from rich.console import Console
from typer.testing import CliRunner

from baserate.cli import commands
from baserate.demo.simulation import PriorShift, simulate
from baserate.demo.story import SHIFTS, print_findings


def test_the_demo_finds_what_it_planted_and_leaves_a_report(tmp_path):
    result = CliRunner().invoke(commands, ["demo", "--out", str(tmp_path)], catch_exceptions=False)
    assert result.stdout.count("Found after") == len(SHIFTS)
    assert (tmp_path / "alerts.jsonl").read_text().count('"firing"') == len(SHIFTS)
    assert "Recalibrate in region=eu" in result.stdout
    assert "region=eu" in (tmp_path / "report.html").read_text()


def test_a_shift_that_was_missed_is_owned_up_to(capsys):
    print_findings(Console(), simulate(2, 10, shifts=[PriorShift(1)]), [], [])
    assert "Not found" in capsys.readouterr().out

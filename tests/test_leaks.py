"""What users send must reach no reader, and steer no terminal, that it was not meant for."""

import json
import logging
import os
import stat
import subprocess

import numpy as np
import pyarrow as pa
import pytest
import yaml
from rich.padding import Padding

from baserate.advice.printing import print_table
from baserate.console import Console, printable
from baserate.runtime.logs import PlainFormatter
from tests.serve.driving import PLAIN
from tests.support.parsing import decision, lines, parser
from tests.support.receiver import wait_until
from tests.support.serve import BASERATE, serving

CARD = "4111-0000"
REFUSED = [
    decision(score=7, card=CARD, features={"size": 2, "card": CARD}),
    decision(score={"card": CARD}),
    lines([decision(card=CARD)])[:-1],
    b'{"card": "%s \xff"' % CARD.encode(),
    lines([[CARD]]),
]
CLEAR_SCREEN = "\x1b[2J\x9b2J\x07\r"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def is_private(path):
    return not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_a_reject_keeps_only_the_mapped_fields_in_every_format():
    rows = f'a,2026-03-02,7,allow,{CARD}\nc,2026-03-02,0.1,allow,"{CARD}\nb,{CARD}\n'
    messages = pa.array([lines([one]) for one in REFUSED])
    batches = [
        parser().records("decisions", messages, "topic", np.arange(len(messages))),
        parser().upload("decisions", f"id,ts,score,action,card\n{rows}".encode(), "", "csv"),
        parser().table("decisions", pa.Table.from_pylist(REFUSED[:1]), "table"),
        parser().table("decisions", pa.Table.from_pylist(REFUSED[1:2]), "table"),
    ]
    assert [len(batch.rejected) for batch in batches] == [5, 3, 1, 1]
    assert CARD not in repr([batch.rejected for batch in batches])
    assert json.loads(batches[2].rejected[0].record) == decision(score=7) | {"features.size": 2}


def test_serve_keeps_records_from_others_in_a_folder_that_they_can_read(tmp_path):
    tmp_path.chmod(0o755)
    with serving(PLAIN, tmp_path) as api:
        api.post("/v1/decisions", content=lines([decision(), *REFUSED])).raise_for_status()
        wait_until(lambda: (tmp_path / "rejected.jsonl").read_text())
        readable = {path.name for path in tmp_path.iterdir() if not is_private(path)}
    assert readable <= {"alerts.jsonl", "triggers.jsonl", "lock"}
    assert not any(CARD.encode() in path.read_bytes() for path in tmp_path.glob("*.*"))


def test_commands_let_no_escape_sequence_out_and_keep_rejects_private(tmp_path):
    model = PLAIN["models"]["fraud"] | {"segments": [f"shop{CLEAR_SCREEN}s"]}
    (tmp_path / "baserate.yaml").write_text(yaml.safe_dump({"models": {"fraud": model}}))
    name = f"d{CLEAR_SCREEN}.jsonl"
    (tmp_path / name).write_bytes(lines([decision(id=id) for id in range(9)] + REFUSED))
    for command in (
        ["replay", "--config=baserate.yaml", "--decisions", name, "--out=out"],
        ["check", "--decisions", name],
        ["check", "--decisions", f"no{name}"],
    ):
        done = subprocess.run([*BASERATE, *command], cwd=tmp_path, capture_output=True)
        shown = (done.stdout + done.stderr).decode()
        assert "\\u001b[2J" in shown
        assert not set(shown) & set("\x1b\x9b\x07\r")
    assert is_private(tmp_path / "out/rejected.jsonl")


def test_a_plain_log_is_escaped_and_json_keeps_its_meaning():
    assert PlainFormatter().format(logging.makeLogRecord({"msg": CLEAR_SCREEN})).isprintable()
    escaped = printable(json.dumps(CLEAR_SCREEN, ensure_ascii=False))
    assert (escaped.isprintable(), json.loads(escaped)) == (True, CLEAR_SCREEN)


def test_a_version_or_a_summary_is_escaped_in_tables_and_indented_text(capsys):
    print_table([CLEAR_SCREEN], [[f"[red]{CLEAR_SCREEN}"]])
    Console().print(Padding(CLEAR_SCREEN, (0, 4)))
    shown = capsys.readouterr().out
    assert (shown.count(printable(CLEAR_SCREEN)), "[red]" in shown) == (3, True)

"""What the routes that act take, refuse and answer."""

import pytest

from baserate.engine.commands import Undo
from tests.serve.driving import PLAIN
from tests.support.serve import serving

MODEL = PLAIN["models"]["fraud"] | {"segments": ["channel", ["region", "product"]]}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with serving({"models": {"fraud": MODEL}}, tmp_path_factory.mktemp("data")) as api:
        yield api


@pytest.mark.parametrize(
    ("matched", "status"),
    [
        ({"segment": "channel=web"}, 200),
        ({"segment": "region=eu"}, 200),
        ({"segment": "product=card,region=eu"}, 200),
        ({"segment": "all"}, 200),
        ({"feature": "region"}, 200),
        ({"kind": "prior_shift"}, 200),
        ({"segment": "channel=web,region=eu"}, 400),
        ({"segment": "region"}, 400),
        ({"segment": "country=fr"}, 400),
        ({"feature": "amount"}, 400),
        ({"kind": "prior"}, 400),
        ({}, 400),
    ],
    ids=str,
)
def test_a_silence_is_taken_if_it_can_match(api, matched, status):
    assert api.post("/v1/silences", json=matched | {"for": "1h"}).status_code == status


def test_a_repeat_gets_the_first_answer_and_another_command_cannot_share_its_id(api):
    body = {"id": "nightly", "kind": "rule", "for": "1h"}
    first, again = (api.post("/v1/silences", json=body).json() for _ in range(2))
    assert first == again == api.read("commands")[-1:]
    assert api.post("/v1/silences", json=body | {"kind": "detector"}).status_code == 400


def test_a_command_that_another_overtakes_is_not_answered_as_done(api, monkeypatch):
    (note,) = api.post("/v1/notes", json={"note": "A deploy"}).json()
    step = api.monitor.step

    def overtaken(command=None):
        if command:
            step(Undo(classifier="fraud", id="quicker", undoes=note["id"]))
        step(command)

    monkeypatch.setattr(api.monitor, "step", overtaken)
    answer = api.post(f"/v1/commands/{note['id']}/undo")
    assert (answer.status_code, "undone already" in answer.text) == (400, True)

import json
import shutil
from datetime import timedelta

import pytest

from baserate.config.time import WEEK
from baserate.runtime.embedded.journal import FORMAT
from tests.serve.driving import Driver, decision
from tests.serve.stored_formats import SAMPLES


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_folder_of_each_format_still_opens_and_carries_on(version, tmp_path):
    shutil.unpack_archive(SAMPLES / f"{version}.tar.xz", tmp_path, filter="data")
    facts = json.loads((tmp_path / "facts.json").read_text())
    with Driver(facts["settings"], tmp_path / "data") as driver:
        again = decision(facts["last_id"], ts=facts["last_time"], score=0)
        driver.play([("decisions", [again, again | {"id": "new"}])])
        driver.wait()
        totals = driver.figures().daily().query("segment == 'all'")
        assert totals["decisions"].sum() == facts["decisions"] + 1
        assert totals["tp"].sum() + totals["fn"].sum() == facts["positives"]
        assert driver.figures().status.reference != "waiting"

        for _ in range(3):  # Until its first days are forgotten.
            driver.wait(WEEK)
        first = totals["start"].min()
        days = {"history": first - timedelta(days=3), "forgotten": first + timedelta(hours=12)}
        driver.play([("decisions", [decision(id, ts=ts.isoformat()) for id, ts in days.items()])])
        assert driver.figures().status.totals["decisions"] == facts["decisions"] + 2
        assert [line["reason"] for line in driver.lines("rejected")] == ["too_late"]

"""Posts, gaps, odd dates, poison, restarts and changes of configuration, in seeded sequences.

Whatever the sequence, `serve` keeps running, and each decision is counted once or is refused.
`SEQUENCES=100` runs more of them.
"""

import os
import random
from collections import Counter

import pytest

from baserate.config.time import DAY, HOUR, SECOND, parse_instant, to_datetime
from tests.backends import poison
from tests.serve.driving import Driver

LABELS = {"horizon": "1d", "missing": "unknown"}
OPTIONS = {
    "features": [{}, {"x": "numeric"}, {"x": "numeric", "kind": "categorical"}],
    "segments": [[], ["kind"]],
    "reference": [{"first": "2d"}],
}
GAPS = [SECOND, 15 * SECOND, 3 * HOUR, DAY, 9 * DAY, 60 * DAY]
AGES = [0, 0, 0, 5 * HOUR, 3 * DAY, 30 * DAY, 500 * DAY]


class Machine:
    """Beside the monitor, what a person with a notebook would make of the same posts."""

    def __init__(self, seed, folder):
        self.chance, self.folder, self.crashes = random.Random(seed), folder, 0
        self.models = {"a": self._model()}
        self.driver = Driver({"models": self.models}, folder / "0", parse_instant("2026-06-01"))
        self.sent, self.counted, self.labelled, self.rejects = [], {}, set(), 0

    def _model(self):
        return {"labels": LABELS} | {key: self.chance.choice(one) for key, one in OPTIONS.items()}

    def _post(self, input, records):
        """Returns those that were not refused."""
        self.driver.play([(input, records)])
        lines = self.driver.lines("rejected")
        new, self.rejects = lines[self.rejects :], len(lines)
        refused = {line["position"] for line in new}
        poisoned = {at for at, one in enumerate(records, 1) if one.get("score") in poison.SCORES}
        assert bool(poisoned) >= any(line["reason"] == "uncountable" for line in new)
        return [one for at, one in enumerate(records, 1) if at not in refused | poisoned]

    def _decide(self, records):
        for one in self._post("decisions", records):
            self.counted[one["id"]] = one

    def decisions(self):
        chance, model = self.chance, self.chance.choice(list(self.models))
        end, span = self.driver.now - chance.choice(AGES), chance.choice([HOUR, 4 * DAY])
        times = [end - chance.randrange(span) for _ in range(chance.choice([1, 5, 300]))]
        times += [chance.choice([0, chance.randrange(end)]) for _ in range(chance.choice([0, 20]))]
        records = [
            {"id": f"{len(self.sent)}-{row}", "model": model, "ts": to_datetime(time)}
            | {"score": chance.random(), "action": chance.choice(["allow", "review"])}
            | {"x": chance.gauss(), "kind": chance.choice("pq")}
            for row, time in enumerate(times)
        ]
        if chance.random() < 0.2:
            chance.choice(records)["score"] = chance.choice(poison.SCORES)
        self.sent.append(records)
        self._decide(records)

    def repeat(self):
        if self.sent:
            self._decide(self.chance.choice(self.sent))

    def labels(self):
        waiting = [one for id, one in self.counted.items() if id not in self.labelled]
        if chosen := waiting[-self.chance.choice([3, 300]) :]:
            records = [{key: one[key] for key in ("id", "model", "ts")} for one in chosen]
            records = [one | {"label": self.chance.random() < 0.2} for one in records]
            self.labelled |= {one["id"] for one in self._post("labels", records)}

    def gap(self):
        self.driver.wait(self.chance.choice(GAPS))

    def restart(self):
        old, self.crashes = self.driver, self.crashes + 1
        crashes = self.chance.random() < 0.5
        folder = old.crash_image(self.folder / str(self.crashes)) if crashes else old.folder
        old.close()
        self.driver = Driver({"models": self.models}, folder, old.now + self.chance.choice(GAPS))

    def reconfigure(self):
        self.driver.close()
        self.models = {name: self._model() for name in self.chance.choice(["a", "ab", "b"])}
        self.driver = Driver({"models": self.models}, self.driver.folder, self.driver.now)

    def check(self):
        for name in self.models:
            own = [one for one in self.counted.values() if one["model"] == name]
            totals = Counter(self.driver.figures(name).status.totals)
            assert totals["decisions"] == len(own)
            assert totals["joined_labels"] == sum(one["id"] in self.labelled for one in own)

    def check_days(self):
        since = to_datetime(self.driver.now - 300 * DAY).date()  # Well inside `history`.
        for name in self.models:
            days = Counter(
                one["ts"].date() for one in self.counted.values() if one["model"] == name
            )
            rows = self.driver.figures(name).daily().query("segment == 'all'")
            found = zip(rows["start"].dt.date, rows["decisions"], strict=True)
            expected = sorted(one for one in days.items() if one[0] > since)
            assert [one for one in found if one[0] > since] == expected


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEQUENCES", 3))))
def test_no_sequence_stops_the_monitor_or_loses_or_doubles_a_record(seed, tmp_path, monkeypatch):
    poison.plant_faults(monkeypatch.setattr)
    machine = Machine(seed, tmp_path)
    weights = {"decisions": 5, "labels": 3, "gap": 4, "repeat": 2, "restart": 1, "reconfigure": 1}
    try:
        for action in machine.chance.choices(list(weights), weights.values(), k=50):
            getattr(machine, action)()
            machine.check()
        machine.check_days()
    finally:
        machine.driver.close()

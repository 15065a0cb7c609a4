"""Rolling restarts that add, change and remove a model, while that model's records arrive."""

import json
import signal
from dataclasses import dataclass, field

import yaml

from tests.kafka.fleet import Fleet, eventually

GUEST = "guest"
NARROW = {"segments": ["region"], "features": {"amount": "numeric"}}
WIDE = {
    "segments": ["region", "product"],
    "features": {"amount": "numeric", "device": "categorical"},
}
OTHER = {"segments": ["product"], "features": {"velocity": "numeric"}}
DECISIONS_AT_ONCE = 300  # Fewer would gather for seconds before a step.


@dataclass
class Guest:
    """A model that replay knows nothing of, so it keeps its own account of what is due."""

    fleet: Fleet
    is_configured: bool = False
    owed: int = 0  # Labelled decisions that must be counted.
    # The places of those sent while it is being removed, which may be refused instead.
    doubtful: set = field(default_factory=set)

    def configure(self, shape):
        """Only workers that start from now on read it. With no `shape`, the model is left out."""
        settings = self.fleet.settings
        labels = settings["models"]["fraud"]["labels"]
        guest = {GUEST: shape | {"labels": labels}} if shape else {}
        self.fleet.config.write_text(
            yaml.safe_dump(settings | {"models": settings["models"] | guest})
        )

    def roll(self, shape, how=signal.SIGTERM):
        """As a StatefulSet does: from the last worker to the first, each once the last is ready."""
        self.configure(shape)
        for worker in [worker for worker in reversed(self.fleet.workers) if worker.running]:
            self.send(may_be_refused=not shape)
            assert worker.stop(how) in (0, -how)
            worker.start()
            self.send(may_be_refused=not shape)
            worker.await_ready()
            self.is_configured |= bool(shape)
        self.send(may_be_refused=not shape)
        self.is_configured = bool(shape)
        if shape:
            self.await_accounted_for()

    def send(self, may_be_refused=False):
        if not self.is_configured:
            return
        like = eventually(lambda: self.fleet.last_decision, "a decision to copy") | {"model": GUEST}
        first = self.owed + len(self.doubtful)
        ids = [f"{GUEST}-{first + index}" for index in range(DECISIONS_AT_ONCE)]
        places = self._send("decisions", [like | {"id": id, "action": "review"} for id in ids])
        if may_be_refused:
            self.doubtful.update(places)
        else:
            label = {"model": GUEST, "ts": like["ts"], "label": 1}
            self._send("labels", [label | {"id": id} for id in ids])
            self.owed += len(ids)

    def await_accounted_for(self):
        """Each decision is counted once or is in the rejects, and each label finds its decision."""

        def account():
            rejects = self.fleet.published(self.fleet.topics.rejected)
            refused = sum(place_of(one) in self.doubtful for one in rejects)
            worker = next(worker for worker in reversed(self.fleet.workers) if worker.running)
            rows = worker.get(f"/v1/daily?model={GUEST}&segment=all").json()
            return sum(row["decisions"] for row in rows) + refused, sum(row["tp"] for row in rows)

        due = self.owed + len(self.doubtful), self.owed
        try:
            eventually(lambda: account() == due, "the guest's records")
        except AssertionError:
            raise AssertionError(f"of {due} decisions and labels, {account()} are there") from None

    def _send(self, input, records):
        return self.fleet.send_values(input, [json.dumps(one).encode() for one in records])


def place_of(reject):
    return reject["source"], reject["partition"], reject["position"]

"""A model whose incidents are answered while faults strike."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from random import Random

import httpx
import yaml

from tests.kafka.fleet import Fleet, eventually

ANSWERED = "answered"
# Each undo takes back the command before it, so the next round finds the incident open.
SCRIPT = ("note", "acknowledge", "silence", "undo", "dismiss", "undo", "accept", "undo")
SCRIPT += ("reset", "undo")
# Its reference is complete by then, and its feature moves for good.
MOVES_AFTER = timedelta(days=5)


def model_beside(fraud):
    """The rule gives it an incident from the start."""
    return {
        "alert_actions": fraud["alert_actions"],
        "labels": fraud["labels"] | {"from": "fraud"},
        "features": {"x": "numeric"},
        "reference": {"first": "4d"},
        "rules": ["decisions > 0"],
    }


@dataclass
class OnCall:
    """Replay knows nothing of its commands, so it keeps its own account of what is due."""

    fleet: Fleet
    start: datetime  # Of the stream.
    given: dict = field(default_factory=dict)  # Each command's verb and incident, by its id.

    def with_copies(self, events):
        """A fifth of the first model's decisions go to this model too."""
        for index, (time, input, id, value) in enumerate(events):
            yield time, input, id, value
            if input == "decisions" and index % 5 == 0 and json.loads(value)["model"] == "fraud":
                x = Random(id).gauss() + 4 * (time - self.start > MOVES_AFTER)
                copy = json.loads(value) | {"model": ANSWERED, "features": {"x": x}}
                yield time, input, id, json.dumps(copy).encode()

    def evaluated_by(self):
        def find():
            running = (worker for worker in self.fleet.workers if worker.running)
            path = f"/v1/models?model={ANSWERED}&local=1"
            return next((one for one in running if httpx.get(one.url + path).is_success), None)

        return eventually(find, "the worker that has the model")

    def script(self, asked):
        """A call for each command, which sends it until it is answered."""

        def pages():
            found = asked.get(f"/v1/incidents?model={ANSWERED}").json()
            return {one["kind"]: one["id"] for one in found if one["severity"] == "page"}

        open = eventually(pages, "an incident to answer")
        incident = open.get("covariate_shift") or open["rule"]
        for verb in SCRIPT:
            last, id = f"c{len(self.given) - 1}", f"c{len(self.given)}"
            path, body = {
                "note": ("notes", {}),
                "silence": ("silences", {"start": "2100-01-01", "for": "1h"}),
                "reset": ("reference", {}),
                "undo": (f"commands/{last}/undo", {}),
            }.get(verb, (f"incidents/{incident}/{verb}", {}))
            self.given[id] = verb, incident
            body |= {"id": id, "note": f"<{id}>", "model": ANSWERED}
            yield partial(until_answered, f"{asked.url}/v1/{path}", body)

    def add_a_window(self):
        """To the file. Returns a check of whether a worker shows it."""
        model = self.fleet.settings["models"][ANSWERED]
        window = f"{len(model.setdefault('windows', ['24h'])) + 1}h"
        model["windows"].append(window)
        settings = yaml.safe_load(self.fleet.config.read_text())
        settings["models"][ANSWERED] = model
        self.fleet.config.write_text(yaml.safe_dump(settings))
        return lambda worker: worker.get(f"/v1/windows?model={ANSWERED}&window={window}").json()

    def lines(self, topic):
        return [line for line in self.fleet.published(topic) if line["model"] == ANSWERED]

    def is_accounted_for(self):
        """Each command is logged and has said its line once, and no incident was left closed."""
        worker = next(one for one in self.fleet.workers if one.running)
        log = worker.get(f"/v1/commands?model={ANSWERED}").json()
        verbs = [verb for verb, _ in self.given.values()]
        undone = (following == "undo" for following in [*verbs, None][1:])
        by_incident, said = defaultdict(list), Counter()
        for line in self.lines(self.fleet.topics.alerts):
            earlier = by_incident[line["id"]]
            said[line["impact"].split()[-1]] += bool(line["closed_as"])
            said[line["note"]] += bool(line["note"] and line["note"] != earlier[-1]["note"])
            earlier.append(line)
        answers = ("acknowledge", "dismiss", "accept")
        return (
            [(one["id"], one["verb"], one["undone"]) for one in log]
            == list(zip(self.given, verbs, undone, strict=True))
            and +said == {f"<{id}>": 1 for id, (verb, _) in self.given.items() if verb in answers}
            and all(by_incident[one][-1]["status"] != "resolved" for _, one in self.given.values())
            and all(
                [line["sequence"] for line in lines] == list(range(len(lines)))
                for lines in by_incident.values()
            )
        )


def until_answered(url, body=None):
    """A worker that is down or handing over may fail it, or not have it yet, but not refuse it."""

    def is_answered():
        answer = httpx.post(url, json=body, timeout=60)
        assert answer.status_code != 400, f"{url}: {answer.text}"
        return answer.is_success

    eventually(is_answered, f"{url} to be answered")

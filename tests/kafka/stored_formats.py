"""Writes the sample of today's worker state: `python -m tests.kafka.stored_formats`.

Run it once for each new format, and keep the earlier samples.
"""

import json
import shutil
import signal
import tempfile
from pathlib import Path

from baserate.runtime.kafka.client.clients import open_admin
from baserate.runtime.kafka.state.messages import FORMAT
from tests.kafka.fleet import Fleet, eventually
from tests.kafka.history import History
from tests.support.kafka import Broker

SAMPLES = Path(__file__).with_name("formats")
# Kafka's indexes are 10 MB each, however little they hold. Old records must outlast the sample.
SMALL_AND_LASTING = {"log.index.size.max.bytes": 16_384, "log.retention.ms": -1}


def write_sample():
    """A broker's data and a worker's, as a crash leaves them: a checkpoint, and a log after it."""
    with tempfile.TemporaryDirectory() as name:
        scratch, sample = Path(name), Path(name, "sample")
        history = History(scratch / "history", days=15, per_day=100)
        decided = next(one for one in reversed(history.events) if one[1] == "decisions")
        early, late = history.events[:-300], history.events[-300:]
        with (
            Broker(scratch / "broker", SMALL_AND_LASTING) as broker,
            Fleet(broker.servers, scratch, history.settings, shards=2) as fleet,
        ):
            fleet.send(early)
            worker = fleet.add()
            fleet.await_counted()
            assert worker.stop() == 0
            fleet.send(late)
            worker.start()
            fleet.await_result_of(history)
            facts = {
                "settings": fleet.settings,
                "daily": worker.get("/v1/daily").json(),
                "incidents": worker.get("/v1/incidents").json(),
                "decision": json.loads(decided[3]),
            }
            worker.stop(signal.SIGKILL)
            with open_admin(fleet.kafka) as admin:
                group = fleet.kafka.name
                eventually(lambda: not admin.describe_groups([group])[group]["members"], "a lapse")
            broker.stop(gently=True)
        shutil.copytree(broker.folder / "data", sample / "broker" / "data")
        shutil.copytree(worker.folder, sample / "worker")
        (sample / "facts.json").write_text(json.dumps(facts))
        return shutil.make_archive(SAMPLES / str(FORMAT), "xztar", sample)


if __name__ == "__main__":
    print(write_sample())

"""The client, with none of the monitor's libraries, logs to the `baserate` command it is given."""

import json
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path
from urllib.request import urlopen

from baserate_client import Calibrator, Client, Counts, Serve

CONFIG = "models: {fraud: {labels: {horizon: 1d, missing: negative}}}"

if __name__ == "__main__":
    assert {one.name for one in distributions()} == {"baserate-client", "msgspec", "numpy"}
    calibrator = Calibrator.from_trigger('{"calibrator": {"x": [0, 1], "y": [0, 0.5]}}')
    folder = Path(tempfile.mkdtemp(dir="."))
    (folder / "baserate.yaml").write_text(CONFIG)
    options = f"--config={folder}/baserate.yaml", f"--data={folder}/data", "--port=0"
    with subprocess.Popen([sys.argv[1], "serve", *options], stderr=subprocess.PIPE) as monitor:
        try:
            url = next(json.loads(line)["url"] for line in monitor.stderr if b'"url"' in line)
            with Client(Serve(url), timeout=120) as client:
                client.log_decision("p-81", calibrator(0.5), action="block")
                client.log_label("p-81", 1)
            assert client.counts == Counts(sent=2)
            assert json.load(urlopen(f"{url}/v1/daily"))[0]["tp"] == 1
            assert b"fraud" in urlopen(url).read()
        finally:
            monitor.terminate()

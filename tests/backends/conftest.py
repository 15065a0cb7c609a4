from contextlib import closing

import pytest

from tests.backends.running import OnServe, OnWorker


@pytest.fixture(params=["serve", "worker"])
def monitor(request, tmp_path):
    """Not yet started."""
    if request.param == "serve":
        made = OnServe(tmp_path)
    else:
        made = OnWorker(tmp_path, request.getfixturevalue("kafka_servers"))
    with closing(made):
        yield made

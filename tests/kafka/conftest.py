import pytest

from tests.kafka.history import History


@pytest.fixture(scope="session")
def history(tmp_path_factory, kafka_servers):
    return History(tmp_path_factory.mktemp("history"))

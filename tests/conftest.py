import os

import pytest
from hypothesis import settings

pytest_plugins = [
    "tests.support.kafka",
    "tests.support.receiver",
    "tests.support.serve",
    "tests.support.browser",
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that the tests need, so a skip there hides a fault."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def _judging_never_fails(caplog):
    """The monitor survives a fault in judging, but no test may pass over one. A test that plants
    one clears the log."""
    yield
    failures = [one for one in caplog.get_records("call") if one.name == "baserate.shift.judge"]
    assert not failures, caplog.text or failures[0].exc_info

import signal
import tempfile
from pathlib import Path

import pytest
from harness import Workspace

DEADLINE_SECONDS = 600


def pytest_collection_modifyitems(config, items):
    """A test's own timeout mark comes first, and wins."""
    for item in items:
        item.add_marker(pytest.mark.timeout(config.getoption("timeout") or DEADLINE_SECONDS))


def pytest_configure(config):
    # A shell's background job ignores SIGINT, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line(
        "markers", "plain_build: not repeated under the sanitizers, where it cannot run or adds nothing"
    )
    config.addinivalue_line(
        "markers", "alone: holds sampled time to a clock, so no other test runs beside it"
    )


@pytest.fixture
def space():
    with tempfile.TemporaryDirectory(prefix="spoolprof-") as directory:
        yield Workspace(Path(directory).resolve())

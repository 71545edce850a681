import os
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--data",
        default=os.environ.get("BELATED_DATA"),
        metavar="DIR",
        help="the folder of benchmark data sets (default: $BELATED_DATA)",
    )


def pytest_sessionstart(session):
    """Compile `auto` before parallel workers start, or each of them would."""
    if session.config.getoption("numprocesses", None):
        use_auto = "import belated; belated.Model().observe(0, {})"
        subprocess.run([sys.executable, "-c", use_auto], check=True)


def pytest_make_parametrize_id(val, argname):
    """An archive's bytes hold the time, and parallel workers must agree on every test's name."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def data_folder(request):
    folder = request.config.getoption("--data")
    if not folder:
        pytest.skip("needs the benchmark data sets: pass --data DIR or set BELATED_DATA")
    return Path(folder)


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a scratch file, and give its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def timer(monkeypatch):
    """The name of a small learner that answers when, which snapshots and folders then know."""
    from belated.learners import registry
    from tests.engine.timer import Timer

    known = type(registry.LEARNERS).__getitem__
    find = lambda self, name: Timer if name == "timer" else known(self, name)  # noqa: E731
    monkeypatch.setattr(type(registry.LEARNERS), "__getitem__", find)
    return "timer"

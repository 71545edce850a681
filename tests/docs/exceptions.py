"""All that the manual shows and the tests cannot run as written: why, and what is checked."""

import re
import subprocess
import tomllib
from collections.abc import Callable
from typing import NamedTuple

from tests.docs.commands import check_belated, module_file
from tests.docs.pages import ROOT


def _extras_exist(command):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    asked = ",".join(re.findall(r"\[(.*?)\]", command))
    assert set(re.findall(r"[\w-]+", asked)) <= set(extras), command


def _make_knows_the_target(command):
    dry_run = ["make", "--dry-run", *command.split()[1:]]
    subprocess.run(dry_run, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


def _make_runs_the_demo(command):
    dry_run = ["make", "--dry-run", *command.split()[1:]]
    assert subprocess.check_output(dry_run, cwd=ROOT, text=True).count("/belated demo\n") == 1


def _makefile_makes_one(command):
    assert "-m venv" in (ROOT / "Makefile").read_text(), command


def _benchmark_exists(command):
    """A slow test also imports it, and gives its parser the arguments."""
    assert module_file(command).exists(), command


def _unit_starts_belated(unit):
    check_belated(re.search(r"^ExecStart=\S*(belated .*)", unit, re.MULTILINE)[1])


class NotRun(NamedTuple):
    start: str  # a regular expression
    reason: str
    check: Callable[[str], None]
    stand_in: str = ""  # the command that is run in its place


COMMANDS = [
    NotRun(
        r"python3 -m venv \.venv$|\. \.venv/bin/activate$",
        "The tests have their environment, and the Makefile makes one in the same way",
        _makefile_makes_one,
    ),
    NotRun(r"pip install ", "It needs the network, and would change the tests' own", _extras_exist),
    NotRun(r"make demo$", "It installs first", _make_runs_the_demo, "belated demo"),
    NotRun(
        r"make ",
        "It installs; and CI calls it, or a page runs what it does",
        _make_knows_the_target,
    ),
    NotRun(r"(\S*/)?python -m benchmarks\.", "It takes minutes, or real data", _benchmark_exists),
]
BLOCKS = [NotRun(r"\[Service\]", "It needs systemd, and root", _unit_starts_belated)]


def exception_for(text, entries):
    return next((entry for entry in entries if re.match(entry.start, text)), None)

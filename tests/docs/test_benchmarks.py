"""The benchmarks that need neither real data nor a peer run to their end, at a tiny size."""

import subprocess
import sys

import pytest

from tests.docs.pages import ROOT

TINY = {
    "scaling --rows 500 --learner dogd": "| `dogd`, classification |",
    "memory --rows 3000 --learner dogd": "resident memory grew",
    "large --rows 3000": "| 3,000 | 1 |",
    "keys --learners dogd --keys 3 --events 1000": "| `dogd` | 3 |",
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="they read /proc")
@pytest.mark.parametrize("command", TINY)
def test_it_prints_its_figures(command):
    arguments = [sys.executable, "-m", *f"benchmarks.{command}".split()]
    printed = subprocess.run(arguments, cwd=ROOT, check=True, text=True, stdout=subprocess.PIPE)
    assert TINY[command] in printed.stdout

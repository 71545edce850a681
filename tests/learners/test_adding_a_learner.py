"""The architecture page's example, added to a copy of the package as the page says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import belated
from tests.docs.pages import ROOT, Page

USE = """
import belated
from belated.learners import Softmax

model = belated.Model("softmax:step=0.5")
assert model.learner == str(Softmax(step=0.5))
for row in range(60):
    model.observe(row, {"side": "ab"[row % 2]})
    if row >= 10:
        model.label(row - 10, row % 2)
model.save("model.belated")
loaded = belated.load("model.belated")
before = loaded.predict({"side": "b"})
assert before == model.predict({"side": "b"})
loaded.label(59, 1)
assert 0.9 < before.proba[1] < loaded.predict({"side": "b"}).proba[1]
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python on the copy, and gives what it prints."""
    page = Page(ROOT / "docs" / "architecture.md")
    (code,) = (block.text for block in page.blocks if block.language == "python")
    (file,) = (span for span in page.inline_code if re.fullmatch(r"learners/\w+\.py", span))
    (line,) = (span for span in page.inline_code if span.startswith("from belated"))
    package = Path(shutil.copytree(Path(belated.__file__).parent, tmp_path / "belated"))
    (package / file).write_text(code, "utf-8")
    with (package / "learners" / "__init__.pyi").open("a") as registry:
        print(line, file=registry)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode()

    return run


def test_the_example_learns_and_is_saved(python):
    python("-c", USE)


@pytest.mark.slow
def test_the_example_is_listed_and_passes_the_tests_of_every_learner(python):
    assert "softmax: A linear model" in python("-m", "belated", "learners")
    report = python("-m", "pytest", "-v", ROOT / "tests" / "engine", "-k", "softmax")
    assert re.search(r"test_batching_changes_nothing\S*softmax\S* PASSED", report)

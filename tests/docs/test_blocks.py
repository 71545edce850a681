"""Every block of code in the manual is run, or is listed as an exception."""

import ast
import os
import re

import pytest

from tests.docs.exceptions import BLOCKS, exception_for
from tests.docs.pages import PAGES, ROOT, Page, Role
from tests.docs.reader import Reader, runnable_lines
from tests.docs.scenes import scene_of, write_files

FOLLOWED_ELSEWHERE = {"spark.md"}  # by tests/spark, which has Java and Spark
GUIDE = ["backtest.md", "serving.md", "operating.md"]  # each goes on from the one before


def cases():
    by_name = {page.name: page for page in PAGES if page.blocks}
    alone = [[name] for name in by_name if name not in {*GUIDE, *FOLLOWED_ELSEWHERE}]
    for names in (GUIDE, *alone):
        pages = [by_name[name] for name in names]
        marks = [pytest.mark.slow] * any(map(is_slow, pages))
        yield pytest.param(pages, id="+".join(names), marks=marks)


def is_slow(page):
    """Starting programs is slow, and so is importing torch."""
    scripts = (it.text for it in page.blocks if it.role in (Role.SHELL, Role.CONSOLE))
    return any(map(runnable_lines, scripts)) or "import torch" in page.text


def account_for(block):
    if block.role is Role.UNKNOWN:
        exception = exception_for(block.text, BLOCKS)
        assert exception, f"No test runs {block.place}: see tests/docs/pages.py"
        exception.check(block.text)
    elif block.role is Role.FIGURE:
        command = r"^\s*(\$ |belated [a-z]+ .*--|\S*python3? -|pip |make |curl |import )"
        assert not re.search(command, block.text, re.MULTILINE), f"No test runs {block.place}"
    elif block.role is Role.QUOTATION:
        name, _, quoted = block.text.removeprefix("# ").partition("\n")
        source = (ROOT / name).read_text("utf-8")
        for part in re.split(r"^\s*\.\.\.$", quoted, flags=re.MULTILINE):
            assert " ".join(part.split()) in " ".join(source.split()), f"{block.place} misquotes"
    elif block.role is Role.PYTHON:
        calls = (node for node in ast.walk(ast.parse(block.text)) if isinstance(node, ast.Call))
        assert any(calls), f"No test runs {block.place}: it calls nothing"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_is_left_out(page):
    for block in page.blocks:
        account_for(block)


@pytest.mark.parametrize("pages", [*cases()])
def test_the_pages_can_be_followed(pages, tmp_path, monkeypatch):
    if any("import torch" in page.text for page in pages) and "CI" not in os.environ:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    write_files()
    with Reader() as reader:
        for page in pages:
            with scene_of(page, reader):
                reader.follow(page)


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```", "The shell stopped"),
        ("```sh\nfalse | cat\n```", "The shell stopped"),
        ("```sh\necho 1\n```\n```json\n2\n```", "but this came"),
        ("```sh\necho 0.55\n```\n```text\n0.50\n```", "but this came"),
        ("```console\n$ echo a\nb\n```", "but this came"),
        ("```python\nlen('ab')  # 3\n```", "but this came"),
        ("```python\n{'came': 1}\n```", "No test runs"),
        ("```python\n# src/belated/__init__.py\nimport nothing\n```", "misquotes"),
        ("```bash\ntrue\n```", "No test runs"),
        ("```\ntrue\n```", "No test runs"),
        ("    make test", "No test runs"),
    ],
)
def test_a_wrong_page_fails(markdown, complaint, write, tmp_path, monkeypatch):
    def check(page):
        for block in page.blocks:
            account_for(block)
        with Reader() as reader:
            reader.follow(page)

    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError, match=complaint):
        check(Page(write(markdown, "page.md")))

"""The commands, flags, names and files that the manual mentions exist, and its links hold."""

import pkgutil
import re
import subprocess
import sys
from urllib.parse import unquote

import pytest

from tests.docs.commands import BELATED, check_belated, commands_of, flags_of, lines_of, module_file
from tests.docs.exceptions import COMMANDS, exception_for
from tests.docs.pages import PAGES, ROOT, Page, Role

FLAGS = flags_of(BELATED).union(*map(flags_of, BELATED.commands.values()))
FOLDERS = r"(?:src|tests|benchmarks|examples|docs|fuzz|\.ci)"
OTHER_PROGRAMS_FLAGS = {"--archives", "--py-files"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands_on(page):
    scripts = [it.text for it in page.blocks if it.role in (Role.SHELL, Role.CONSOLE)]
    lines = page.inline_code + [line for script in scripts for line in lines_of(script)]
    commands = {command for line in lines for command in commands_of(line)}
    return {re.sub(r"^(?=benchmarks\.)", "python -m ", command) for command in commands}


@each_page
def test_commands_are_accepted(page):
    for command in commands_on(page):
        if exception := exception_for(command, COMMANDS):
            exception.check(command)
        elif match := re.match(r"(?:\S*python -m |\S*/)?(belated .*)", command):
            check_belated(match[1])


@pytest.mark.slow
def test_the_benchmarks_accept_their_arguments():
    commands = {it for page in PAGES for it in commands_on(page) if " -m benchmarks." in it}
    assert commands
    parse = [sys.executable, "-m", "tests.docs.parse_benchmarks", *sorted(commands)]
    subprocess.run(parse, cwd=ROOT, check=True)


@each_page
def test_flags_exist(page):
    scripts = "".join(path.read_text("utf-8") for path in ROOT.glob("benchmarks/**/*.py"))
    known = FLAGS | OTHER_PROGRAMS_FLAGS | set(re.findall(r'add_argument\(\s*"(--.+?)"', scripts))
    spans = " ".join(code for code in page.inline_code if code.startswith("--"))
    assert set(re.findall(r"--[a-z][a-z-]*", spans)) - known == set()


def test_every_flag_is_in_the_reference():
    text = "".join(it.text for it in PAGES if it.name in ("cli.md", "service.md", "streams.md"))
    assert FLAGS - set(re.findall(r"--[a-z][a-z-]*", text)) <= {"--help"}


@each_page
def test_names_and_files_exist(page):
    for code in page.inline_code:
        if path := re.match(rf"(?:\S*python |pytest )?({FOLDERS}/[\w./]*)($| -)", code):
            assert (ROOT / path[1]).exists(), code
        elif re.match(rf"\S*python -m {FOLDERS}\b", code):
            assert module_file(code).exists(), code
        elif name := re.match(r"belated(?!\.adapters\.spark)(\.\w+)+", code):
            pkgutil.resolve_name(name[0])


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in page.links:
        if not link.startswith(("http://", "https://")):
            file, _, anchor = unquote(link).partition("#")
            target = page.path.parent / file if file else page.path
            assert target.exists(), link
            assert not anchor or anchor in Page(target).anchors, link


def test_every_page_can_be_reached_from_the_readme():
    reached = [ROOT / "README.md"]
    for path in reached:
        targets = {(path.parent / it.partition("#")[0]).resolve() for it in Page(path).links}
        reached += [it for it in targets if it.suffix == ".md" and it not in reached]
    assert {page.path for page in PAGES} - set(reached) == set()

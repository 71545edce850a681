"""Command lines as pages write them, and the parsers that must accept them."""

import re
import shlex

from typer.main import get_command

from belated.cli import app
from tests.docs.pages import ROOT

BELATED = get_command(app)


def lines_of(script):
    return script.replace("\\\n", " ").splitlines()


def commands_of(line):
    """Without the prompt or the comment."""
    return [part.strip() for part in re.sub(r"^\$ |(^|\s)#.*", "", line).split(" && ")]


def words_of(command):
    """Up to any redirection, and with what a synopsis puts in brackets."""
    return shlex.split(re.sub(r"\[|\]|\.\.\.|\s(\d?>|[<|&]).*|;\s.*", "", command))


def flags_of(command):
    options = command.get_params(command.context_class(command))
    return {flag for it in options for flag in it.opts + it.secondary_opts if flag.startswith("--")}


def check_belated(line):
    """Values are not converted and nothing is required, since prose gives only parts."""
    command, words = BELATED, words_of(line)[1:]
    if words and not words[0].startswith("-"):
        assert words[0] in BELATED.commands, line
        command = BELATED.commands[words.pop(0)]
    if words and words[-1] in flags_of(command):  # prose may name a flag without its value
        words = words[:-1]
    _, unused, _ = command.make_parser(command.context_class(command)).parse_args(words)
    assert unused == [], line


def module_file(command):
    path = ROOT.joinpath(*words_of(command)[2].split("."))
    return path / "__main__.py" if path.is_dir() else path.with_suffix(".py")

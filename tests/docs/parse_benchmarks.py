"""Start each benchmark command that is given, and stop it once its own parser has accepted it."""

import argparse
import runpy
import sys
import tomllib
from contextlib import suppress
from functools import partialmethod
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

from tests.docs.commands import module_file, words_of
from tests.docs.pages import ROOT

_GROUPS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["dependency-groups"]
_PEERS = {*_GROUPS["bench"], *_GROUPS["papers"]} - {"river", "scikit-learn"}  # the tests have those
_NOT_INSTALLED_FOR_TESTS = _PEERS | {"py4j", "pyspark"}


class _AcceptedError(Exception):
    pass


class _StandIns:
    def find_spec(self, name, *_):
        if name.partition(".")[0] in _NOT_INSTALLED_FOR_TESTS:
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return MagicMock(__path__=[], __file__=spec.name, __spec__=spec, __version__="99.0")

    def exec_module(self, module):
        pass


def _parse_and_stop(parser, parse):
    parse(parser)
    raise _AcceptedError


if __name__ == "__main__":
    sys.meta_path.insert(0, _StandIns())
    for name in ("parse_args", "parse_intermixed_args"):
        parse = getattr(argparse.ArgumentParser, name)
        setattr(argparse.ArgumentParser, name, partialmethod(_parse_and_stop, parse))
    for command in sys.argv[1:]:
        print(command, flush=True)
        sys.argv = words_of(command)[2:]
        has_parser = "ArgumentParser" in module_file(command).read_text("utf-8")
        assert has_parser or len(sys.argv) == 1, "it takes no arguments"
        with suppress(_AcceptedError):
            runpy.run_module(sys.argv[0], run_name="__main__" if has_parser else None)

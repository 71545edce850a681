"""Follow a page from top to bottom as its reader would, in the current folder."""

import ast
import io
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path

import pytest

from belated.core.jit.code_folder import code_folder
from tests.docs.commands import commands_of, lines_of
from tests.docs.exceptions import COMMANDS, exception_for
from tests.docs.pages import Role

_PATIENCE = 900  # seconds; the first run compiles
_DECIMAL = r"(\d+\.\d+)"


class Reader(ExitStack):
    """Has one Python session and one terminal, and opens another when a server takes that."""

    def __init__(self):
        super().__init__()
        self.names = {"__name__": "__main__"}
        self.outputs = []  # of each block or console line that has run
        self.variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(Path.cwd()),
            "NUMBA_CACHE_DIR": str(code_folder()),
            "COLUMNS": "100",
            "no_proxy": "*",
        }
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._shell, self._scripts = None, 0

    def follow(self, page):
        for block in page.blocks:
            try:
                self._follow(block)
            except Exception as error:
                error.add_note(f"In the block at {block.place}")
                raise

    def _follow(self, block):
        if block.role is Role.PYTHON:
            self._run_python(block.text)
        elif block.role is Role.SHELL:
            self._run_shell(block.text)
        elif block.role is Role.OUTPUT:
            assert_shows(block.text, self.outputs[-1])
        elif block.role is Role.CONSOLE:
            for exchange in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
                command, *shown = lines_of(exchange)
                self._run_shell(command)
                assert_shows("\n".join(shown), self.outputs[-1])

    def _run_python(self, code):
        code = code.replace("localhost:8000", f"localhost:{self._port}")
        with redirect_stdout(io.StringIO()) as output:
            for statement in ast.parse(code).body:
                shown = _value_in_comment(statement, code)
                if shown is ...:
                    exec(compile(ast.Module([statement], []), "<page>", "exec"), self.names)
                else:
                    assert_shows(repr(shown), repr(eval(ast.unparse(statement), self.names)))
        self.outputs.append(output.getvalue())

    def _run_shell(self, script):
        lines = runnable_lines(script)
        if not lines:
            return
        self._scripts += 1
        file, output, log = (
            Path(f".{self._scripts}.{end}").resolve() for end in ("sh", "out", "log")
        )
        file.write_text(self._on_own_port("\n".join(lines)), "utf-8")
        log.touch()
        shell = self._shell = self._shell or self._open_terminal()
        shell.stdin.write(f"source '{file}' >'{output}' 2>'{log}' </dev/null; echo\n".encode())
        ends_serving = re.match(r"belated serve [^&]*$", commands_of(lines[-1])[-1])
        deadline = time.monotonic() + _PATIENCE
        while not select.select([shell.stdout], [], [], 0.05)[0]:
            assert time.monotonic() < deadline, log.read_text()
            if ends_serving and "Serving on" in log.read_text():
                self._shell = None
                break
        else:
            assert shell.stdout.read(1), f"The shell stopped:\n{log.read_text()}"
        self.outputs.append(output.read_text("utf-8"))

    def _on_own_port(self, script):
        script = re.sub(r"(?<=:)8000\b|(?<=--port )8000\b", str(self._port), script)
        hosts = set(re.findall(r"(?:https?://|(?=localhost))([\w.:-]+)", script))
        own = {f"{host}:{self._port}" for host in ("localhost", "127.0.0.1")}
        assert hosts <= own, "A page may call only its own service, on port 8000"
        return script.replace("belated serve ", f"belated serve --port {self._port} ")

    def _open_terminal(self):
        inherited = {name: text for name, text in os.environ.items() if name != "BELATED_TOKEN"}
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=inherited | self.variables,
            start_new_session=True,
        )
        self.enter_context(shell)
        self.callback(_end_group, shell.pid)
        return shell


def _end_group(leader):
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def runnable_lines(script):
    """The script with each listed exception left out, or replaced by its stand-in."""
    lines = []
    for line in lines_of(script):
        commands = commands_of(line)
        kept = [*filter(None, map(_as_run, commands))]
        if kept:
            lines.append(line if kept == commands else " && ".join(kept))
    return lines


def _as_run(command):
    exception = exception_for(command, COMMANDS)
    return exception.stand_in if exception else command


def _value_in_comment(statement, code):
    """The literal in `expression  # literal; any remark`, or else `...`."""
    rest = code.encode().splitlines()[statement.end_lineno - 1][statement.end_col_offset :].decode()
    if isinstance(statement, ast.Expr):
        with suppress(SyntaxError, ValueError):
            return ast.literal_eval(rest.partition("#")[2].partition(";")[0].strip())
    return ...


def assert_shows(shown, printed):
    parts = re.split(rf"{_DECIMAL}(?!\d*\.\.\.)", " ".join(shown.split()))
    pattern = _DECIMAL.join(re.escape(part).replace(r"\.\.\.", ".*?") for part in parts[::2])
    match = re.fullmatch(pattern, " ".join(printed.split()))
    problem = f"The page shows\n{shown}\nbut this came:\n{printed}"
    assert match, problem
    for figure, real in zip(parts[1::2], match.groups(), strict=True):
        rounding = 0.5 * 10.0 ** -len(figure.partition(".")[2])
        assert float(real) == pytest.approx(float(figure), rel=0.02, abs=rounding), problem

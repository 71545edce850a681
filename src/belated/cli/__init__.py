"""The `belated` command. Commands import numba and polars only when run, so help is instant."""

from typing import Annotated

import typer

from belated.cli.backup import backup, export
from belated.cli.demo import demo
from belated.cli.inspect import inspect
from belated.cli.learners import learners
from belated.cli.predict import predict
from belated.cli.replay import replay
from belated.cli.rewind import rewind
from belated.cli.run import run
from belated.cli.serve import serve
from belated.cli.terminal import plain_problems

app = typer.Typer(
    name="belated",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, replay, predict, inspect, learners, serve, run, export, backup, rewind):
    app.command()(plain_problems()(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"belated {version('belated')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Online learning when labels come late, rarely, first or never."""


def main() -> None:
    app(prog_name="belated")

"""Results to standard output, problems to standard error, and the user's text made inert."""

import json
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from belated.core.errors import BelatedError

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of tables.")]

_BAD_INPUT = 2
_UNWRAPPED = 10_000


def inert(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal will not act on them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def note(text: str) -> None:
    print(inert(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], prose: bool = False) -> None:
    """Figures beside their names, never cut short; or `prose`, wrapped to the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, title in enumerate(header):
        table.add_column(
            Text(inert(title)), justify="right" if at and not prose else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(inert(cell)) for cell in row))
    Console(width=None if prose else _UNWRAPPED).print(table)


@contextmanager
def plain_problems() -> Iterator[None]:
    """Show each warning once, on one line, and end on bad input with one message."""
    seen = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            note(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=UserWarning)
        warnings.showwarning = show
        try:
            yield
        except BelatedError as error:
            note(f"Error: {error}")
            raise typer.Exit(_BAD_INPUT) from error

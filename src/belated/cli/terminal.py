"""Results to standard output, problems to standard error, and the user's text made inert."""

import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

from belated.core.errors import BelatedError

BAD_INPUT = 2
OUTPUT_CLOSED = 141  # as if by SIGPIPE
_UNWRAPPED = 10_000


def inert(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal will not act on them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def note(text: str) -> None:
    print(inert(text), file=sys.stderr)


def write(text: str) -> None:
    """All results go through here, so that a closed pipe or a full disk ends each command alike."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except UnicodeEncodeError as error:
        raise BelatedError(
            f"Standard output is in {error.encoding}, which cannot spell the result. Set "
            "PYTHONUTF8=1."
        ) from error
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(OUTPUT_CLOSED) from error
        raise BelatedError(
            f"Cannot write to standard output: {error.strerror}. Send it somewhere else."
        ) from error


def print_json(value: object) -> None:
    write(json.dumps(value, allow_nan=False) + "\n")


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
    console = Console(width=None if prose else _UNWRAPPED)
    with console.capture() as captured:
        console.print(table)
    write(captured.get())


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
            raise typer.Exit(BAD_INPUT) from error

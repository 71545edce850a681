"""Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np


def table(title: str, header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(its)} |\n" for its in [header, rule, *lines])


def of_columns(title: str, columns: Mapping[str, Mapping[str, str]]) -> str:
    """Each column has its cells by the names of the lines."""
    names = next(iter(columns.values()))
    return table(title, ["", *columns], ([n, *(its[n] for its in columns.values())] for n in names))


def share(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def spread(values: Sequence[float]) -> str:
    return f"{share(np.mean(values))}±{share(np.std(values))}"

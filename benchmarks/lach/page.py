"""The results as one Markdown page, with its figures beside it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

_INTRODUCTION = (
    'The experiments of "Learning with Asynchronous Labels" (Qian, Zhang, Zhao and Zhou), as '
    "`python -m benchmarks.lach DATA` writes them. A ± is the standard deviation over runs. "
    "`lach vote` is `lach:pseudo_label=vote,hint_iterations=1`, and `lach soft` is "
    "`lach:hint_iterations=1`. Plain `lach` is soft too, and takes as many steps on a hint as on a "
    "round's labels, so it is listed only where that is more than one."
)
# LACH's readings, by their names in the tables.
VOTE, SOFT = "lach vote", "lach soft"
_READINGS = {
    VOTE: "pseudo_label=vote,hint_iterations=1",
    SOFT: "hint_iterations=1",
}
_ORDER = ["dogd", "densemble", "lasthint", VOTE, SOFT, "lach"]
_ORDER += ["ff", "dual", "self-train", "adadelay", "granger", "auto"]
_PALETTE = [*(f"C{at}" for at in range(10)), "gold", "black"]
COLOURS = dict(zip(_ORDER, _PALETTE, strict=True))


def spec_of(learner: str, *options: str) -> str:
    """The text form of a learner that the tables name."""
    return f"{learner.split()[0]}:" + ",".join(filter(None, [_READINGS.get(learner), *options]))


class Page:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._blocks = folder, ["# LACH: measured results", fill(_INTRODUCTION, 100)]

    def section(self, title: str, *paragraphs: str) -> None:
        self._blocks.append(f"## {title}")
        self.text(*paragraphs)

    def text(self, *paragraphs: str) -> None:
        self._blocks += [fill(text, 100, break_on_hyphens=False) for text in paragraphs]

    def table(self, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
        self._blocks.append("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))

    def figure(self, figure: Figure, name: str, caption: str) -> None:
        figure.savefig(self._folder / f"{name}.png", dpi=90)
        self._blocks.append(f"![{caption}]({name}.png)")

    def write(self) -> Path:
        path = self._folder / "results.md"
        path.write_text("\n\n".join(self._blocks) + "\n", encoding="utf-8")
        return path


def panels(rows: int, columns: int, **options: object) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(4.6 * columns, 3.5 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def spread(values: ArrayLike, digits: int = 1) -> str:
    return f"{np.mean(values):z.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"

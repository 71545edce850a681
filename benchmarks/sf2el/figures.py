"""Figures with a panel for each data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

Curves = Mapping[str, tuple[Sequence[float], Sequence[float]]]
_LEADING = ("sf2el", "sf2el:manifold=auto")


def draw(panels: Mapping[str, Curves], x_label: str, y_label: str, path: Path) -> None:
    columns = min(len(panels), 3 if len(panels) <= 6 else 4)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(3.6 * columns, 2.8 * rows + 0.4), layout="constrained")
    for at, (title, curves) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, at, title=title, xlabel=x_label, ylabel=y_label)
        for name, (x, y) in curves.items():
            axes.plot(x, y, label=name, **({"color": "black"} if name in _LEADING else {}))
        axes.set_xscale("log")
        axes.set_xticks(*_ticks(x), minor=False)
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=80)


def _ticks(x: Sequence[float]) -> tuple[list[float], list[str]]:
    round_numbers = [at for at in (30, 100, 300, 1000, 3000) if x[0] <= at <= x[-1]]
    ticks = list(x) if len(x) < 6 else round_numbers
    return ticks, list(map(str, ticks))

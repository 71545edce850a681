"""What unlabelled rows are worth as labels get rarer, on the poster's streams."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from benchmarks.sf2el import figures, report
from benchmarks.sf2el.poster import BUFFER
from benchmarks.sf2el.protocol import Run, best, mean_accuracy, scored_and_tuning_runs

PERCENTS, STEPS, DEFAULT_BUFFER, RARE = (1, 2, 5, 10, 30), (1, 4, 16), 256, 0.02
COMPARISONS = (
    ("sf2el:manifold=auto", "sf2el:manifold=0"),
    ("sf2el:manifold=1000", "sf2el:manifold=0"),
    ("sf2el:manifold=auto", "fesl-variant"),
)


def run_all(
    tables: Mapping[str, pl.DataFrame],
    roomy: Mapping[str, pl.DataFrame],
    percents: Sequence[int],
    seeds: range,
    out: Path,
) -> list[str]:
    """`tables` get the poster's buffer, and `roomy` the default one."""
    panels = {
        f"{name}, {buffer} points": _sweep(name, table, buffer, percents, seeds)
        for buffer, its in ((DEFAULT_BUFFER, roomy), (BUFFER, tables))
        for name, table in its.items()
    }
    figures.draw(panels, "labels, in percent", "accuracy", out / "sf2el-labels.png")
    return [_table(*pair, panels, percents) for pair in COMPARISONS]


def methods_table(swiss: pl.DataFrame, seeds: range) -> str:
    """The poster's methods where its idea has most to give."""
    runs, tuning = scored_and_tuning_runs("swiss", swiss, RARE, seeds)
    columns = {}
    for name in ("nogd", "urogd", "frogd", "sf2el"):
        start = _tuned(name, DEFAULT_BUFFER, tuning)
        columns[name] = {
            option: report.spread([run.accuracy(f"{start},{option}") for run in runs])
            for option in ("manifold=0", "manifold=auto")
        }
    return report.of_columns(f"Accuracy on swiss with {RARE:.0%} of the labels", columns)


def _tuned(name: str, buffer: int, runs: Sequence[Run]) -> str:
    """The step is the best one without a manifold term, so tuning cannot favour that term."""
    plain = "" if name == "fesl-variant" else ",manifold=0"
    grid = [f"{name}:buffer={buffer},step={step}{plain}" for step in STEPS]
    return best(grid, runs).removesuffix(plain)


def _sweep(
    name: str, table: pl.DataFrame, buffer: int, percents: Sequence[int], seeds: range
) -> figures.Curves:
    curves: dict[str, list[float]] = {}
    for percent in percents:
        runs, tuning = scored_and_tuning_runs(name, table, percent / 100, seeds)
        start = _tuned("sf2el", buffer, tuning)
        learners = {f"sf2el:manifold={m}": f"{start},manifold={m}" for m in (0, 1000, "auto")}
        learners["fesl-variant"] = _tuned("fesl-variant", buffer, tuning)
        for title, learner in learners.items():
            curves.setdefault(title, []).append(mean_accuracy(learner, runs))
    return {title: (percents, accuracies) for title, accuracies in curves.items()}


def _table(
    learner: str, rival: str, panels: Mapping[str, figures.Curves], percents: Sequence[int]
) -> str:
    lines = []
    for name, curves in panels.items():
        pairs = zip(curves[learner][1], curves[rival][1], strict=True)
        lines.append([name, *(f"{report.share(a)} ({100 * (a - b):+.1f})" for a, b in pairs)])
    title = f"Accuracy of {learner} by label rate (points over {rival})"
    return report.table(title, ["", *(f"{percent}%" for percent in percents)], lines)

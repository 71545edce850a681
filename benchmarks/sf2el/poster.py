"""The SF2EL poster's three experiments: 30% of the labels, and a buffer of 60."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.sf2el import figures, report
from benchmarks.sf2el.protocol import (
    NEW_WIDTHS,
    Run,
    best,
    majority_rate,
    scored_and_tuning_runs,
    spec,
)

LABEL_RATE, BUFFER, BUFFERS = 0.3, 60, (10, 20, 40, 60)
GRID = {"width": ("auto", 0.25, 0.5, 1, 2, 4), "step": (1, 4, 16)}
MANIFOLD = (0.01, 0.1, 1, 10)
PUBLISHED = {  # in the order of NEW_WIDTHS
    "nogd": (0.690, 0.643, 0.657, 0.711, 0.885, 0.580),
    "nogd+MR": (0.706, 0.672, 0.668, 0.697, 0.907, 0.616),
    "urogd": (0.740, 0.658, 0.675, 0.694, 0.943, 0.550),
    "urogd+MR": (0.760, 0.678, 0.680, 0.824, 0.944, 0.603),
    "frogd": (0.672, 0.633, 0.648, 0.702, 0.757, 0.550),
    "frogd+MR": (0.697, 0.654, 0.659, 0.811, 0.943, 0.649),
    "fesl-variant": (0.759, 0.666, 0.686, 0.855, 0.885, 0.556),
    "sf2el": (0.768, 0.685, 0.694, 0.939, 0.912, 0.649),
}
_MIXED = ("nogd+MR", "urogd+MR", "frogd+MR", "sf2el")


def tune(runs: Sequence[Run]) -> dict[str, str]:
    """Each method gets the same grid: width and step, and then the manifold weight."""
    chosen = {}
    for name in ("nogd", "urogd", "frogd", "fesl-variant", "sf2el"):
        grid = [spec(name, width=width, step=step) for width, step in product(*GRID.values())]
        start = best([f"{learner},buffer={BUFFER}" for learner in grid], runs)
        chosen[name] = start
        if name == "sf2el":
            chosen[name] = best([f"{start},manifold={weight}" for weight in MANIFOLD], runs)
        elif name != "fesl-variant":
            chosen[f"{name}+MR"] = best([f"{start},manifold={w}" for w in MANIFOLD], runs)
    return chosen


def run_all(tables: Mapping[str, pl.DataFrame], seeds: range, out: Path) -> list[str]:
    columns, settings, risks, by_buffer = {}, {}, {}, {}
    for name, table in tables.items():
        runs, tuning = scored_and_tuning_runs(name, table, LABEL_RATE, seeds)
        chosen, place = tune(tuning), list(NEW_WIDTHS).index(name)
        column = columns[name] = {"majority class": report.share(majority_rate(table["label"]))}
        for method, published in PUBLISHED.items():
            ours = report.spread([run.accuracy(chosen[method]) for run in runs])
            column[method] = f"{ours} ({report.share(published[place])})"
        for label, learner in {
            "sf2el, no MR": chosen["sf2el"].rpartition("=")[0] + "=0",
            "sf2el, untuned": f"sf2el:buffer={BUFFER}",
        }.items():
            column[label] = report.spread([run.accuracy(learner) for run in runs])
        settings[name] = chosen["sf2el"]
        risks[name] = _risk_curves(chosen["sf2el"], runs)
        by_buffer[name] = {method: _by_buffer(chosen[method], runs) for method in _MIXED}
    figures.draw(risks, "rounds after the switch", "mean risk so far", out / "sf2el-risk.png")
    figures.draw(by_buffer, "buffer", "accuracy", out / "sf2el-buffer.png")
    header = ["", *tables]
    accuracy = [[row, *(its[row] for its in columns.values())] for row in column]
    last_risks = [[m, *(report.share(its[m][1][-1]) for its in risks.values())] for m in _MIXED]
    buffers = [
        [str(size), *(report.share(its["sf2el"][1][at]) for its in by_buffer.values())]
        for at, size in enumerate(BUFFERS)
    ]
    return [
        report.table("Mean risk after the switch", header, last_risks),
        report.table("Accuracy after the switch (the poster's)", header, accuracy),
        report.table("Accuracy of sf2el by buffer size", header, buffers),
        report.table(
            "Settings chosen", ["", "learner"], [[n, f"`{s}`"] for n, s in settings.items()]
        ),
    ]


def _risk_curves(sf2el: str, runs: Sequence[Run]) -> figures.Curves:
    """The baselines take sf2el's settings, so that all four minimise the same risk."""
    after = runs[0].frame.height - runs[0].switch
    rounds = np.unique(np.geomspace(20, after, 30).astype(int)).tolist()
    curves = {}
    for method in _MIXED:
        learner = sf2el.replace("sf2el:", f"{method.removesuffix('+MR')}:")
        curves[method] = rounds, np.mean([run.risk_curve(learner, rounds) for run in runs], axis=0)
    return curves


def _by_buffer(learner: str, runs: Sequence[Run]) -> tuple[Sequence[int], list[float]]:
    resized = [learner.replace(f"buffer={BUFFER}", f"buffer={size}") for size in BUFFERS]
    return BUFFERS, [np.mean([run.accuracy(its) for run in runs]) for its in resized]

"""The SF2EL poster's three experiments: 30% of the labels, and a buffer of 60; and its variants."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

import belated
from benchmarks.sf2el import figures, report
from benchmarks.sf2el.protocol import (
    NEW_WIDTHS,
    Run,
    best,
    majority_rate,
    mean_accuracy,
    scored_and_tuning_runs,
    spec,
)

LABEL_RATE, BUFFER, BUFFERS = 0.3, 60, (10, 20, 40, 60)
GRID = {"width": ("auto", 0.25, 0.5, 1, 2, 4), "step": (1, 4, 16)}
MANIFOLD = {"manifold": (0.1, 10, 1000), "edge": (0.25, 0.5, 1)}
VARIANTS = ("loss=logistic", "loss=hinge", "kernel=laplacian", "kernel=quadratic", "kernel=linear")
VARIANT_STEPS = (0.25, 1, 4, 16)
STORAGE = list(product(("100KB", "300KB"), (0, 0.9)))  # the budget, and `borrow`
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


def tune(runs: Sequence[Run]) -> dict[str, dict[str, object]]:
    """Each method gets the same grid: width and step, and then the manifold term.

    The strongest weight is also tried at half the width, where it may do better than at the
    width that suits a model without it.
    """

    def best_of(name: str, grid: list[dict[str, object]]) -> dict[str, object]:
        return max(grid, key=lambda options: mean_accuracy(spec(name, **options), runs))

    chosen, (weights, edges) = {}, MANIFOLD.values()
    for name in ("nogd", "urogd", "frogd", "fesl-variant", "sf2el"):
        rest = {"buffer": BUFFER} | ({"manifold": 0} if name == "sf2el" else {})
        grid = [{"width": width, "step": step} | rest for width, step in product(*GRID.values())]
        start = chosen["sf2el, no MR" if name == "sf2el" else name] = best_of(name, grid)
        if name == "fesl-variant":
            continue
        grid = [start | {"manifold": m, "edge": edge} for m, edge in product(weights, edges)]
        if start["width"] != "auto":
            grid += [options | {"width": start["width"] / 2} for options in grid[-len(edges) :]]
        grid.append(start | {"width": "auto", "manifold": "auto"})
        chosen[name if name == "sf2el" else f"{name}+MR"] = best_of(name, grid)
    return chosen


def _learner(method: str, options: Mapping[str, object]) -> str:
    return spec(method.removesuffix("+MR").removesuffix(", no MR"), **options)


def run_all(tables: Mapping[str, pl.DataFrame], seeds: range, out: Path) -> list[str]:
    columns, settings, risks, by_buffer, variants, storage = {}, {}, {}, {}, {}, {}
    for name, table in tables.items():
        runs, tuning = scored_and_tuning_runs(name, table, LABEL_RATE, seeds)
        chosen, place = tune(tuning), list(NEW_WIDTHS).index(name)
        column = columns[name] = {"majority class": report.share(majority_rate(table["label"]))}
        for method, published in PUBLISHED.items():
            ours = report.spread([run.accuracy(_learner(method, chosen[method])) for run in runs])
            column[method] = f"{ours} ({report.share(published[place])})"
        for label, learner in {
            "sf2el, no MR": _learner("sf2el", chosen["sf2el, no MR"]),
            "sf2el, untuned": spec("sf2el", buffer=BUFFER, manifold="auto"),
        }.items():
            column[label] = report.spread([run.accuracy(learner) for run in runs])
        settings[name] = _learner("sf2el", chosen["sf2el"])
        risks[name] = _risk_curves(chosen["sf2el"], runs)
        by_buffer[name] = {method: _by_buffer(method, chosen[method], runs) for method in _MIXED}
        variants[name], storage[name] = _variants(runs, tuning), _storage(runs)
    figures.draw(risks, "rounds after the switch", "mean risk so far", out / "sf2el-risk.png")
    figures.draw(by_buffer, "buffer", "accuracy", out / "sf2el-buffer.png")
    header = ["", *tables]
    last_risks = [[m, *(report.share(its[m][1][-1]) for its in risks.values())] for m in _MIXED]
    buffers = [
        [str(size), *(report.share(its["sf2el"][1][at]) for its in by_buffer.values())]
        for at, size in enumerate(BUFFERS)
    ]
    return [
        report.table("Mean risk after the switch", header, last_risks),
        report.of_columns("Accuracy after the switch (the poster's)", columns),
        report.table("Accuracy of sf2el by buffer size", header, buffers),
        report.of_columns("Accuracy of sf2el by loss and kernel", variants),
        report.of_columns("Accuracy of sf2el in a small budget", storage),
        report.table(
            "Settings chosen", ["", "learner"], [[n, f"`{s}`"] for n, s in settings.items()]
        ),
    ]


def _risk_curves(sf2el: Mapping[str, object], runs: Sequence[Run]) -> figures.Curves:
    """The baselines take sf2el's settings, so that all four minimise the same risk."""
    after = runs[0].truth.size - runs[0].switch
    rounds = np.unique(np.geomspace(20, after, 30).astype(int)).tolist()
    curves = {}
    for method in _MIXED:
        learner = _learner(method, sf2el)
        curves[method] = rounds, np.mean([run.risk_curve(learner, rounds) for run in runs], axis=0)
    return curves


def _by_buffer(
    method: str, options: Mapping[str, object], runs: Sequence[Run]
) -> tuple[Sequence[int], list[float]]:
    resized = [_learner(method, {**options, "buffer": size}) for size in BUFFERS]
    return BUFFERS, [mean_accuracy(learner, runs) for learner in resized]


def _variants(runs: Sequence[Run], tuning: Sequence[Run]) -> dict[str, str]:
    column = {}
    for variant in VARIANTS:
        grid = [f"sf2el:buffer={BUFFER},{variant},step={step}" for step in VARIANT_STEPS]
        column[f"`{variant}`"] = report.share(mean_accuracy(best(grid, tuning), runs))
    return column


def _storage(runs: Sequence[Run]) -> dict[str, str]:
    column = {}
    for memory, borrow in STORAGE:
        learner = spec("sf2el", borrow=borrow)
        points = belated.Model(learner, memory=memory).stats()["learner_stats"]["buffer"]
        accuracy = np.mean([run.accuracy(learner, memory) for run in runs])
        column[f"{memory}, `borrow={borrow}`: {points} points"] = report.share(accuracy)
    return column

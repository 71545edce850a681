"""FESL's accuracy table, and the haphazard-inputs benchmark's table of missing features."""

from collections.abc import Mapping

import numpy as np
import polars as pl

import belated
from benchmarks.sf2el import report
from benchmarks.sf2el.protocol import (
    best,
    majority_rate,
    scored_and_tuning_runs,
    shuffled,
    spec,
)

FESL_METHODS = {
    "NOGD": ("fesl-c", {"use": "new"}),
    "ROGD-u": ("fesl-c", {"use": "old"}),
    "ROGD-f": ("fesl-c", {"use": "frozen"}),
    "FESL-c": ("fesl-c", {}),
    "FESL-s": ("fesl-s", {}),
}
FESL_PUBLISHED = {
    "credit_a": (0.811, 0.826, 0.785, 0.827, 0.831),
    "diabetes": (0.650, 0.652, 0.651, 0.652, 0.652),
    "svmguide3": (0.680, 0.779, 0.748, 0.779, 0.778),
}
FESL_STEPS = (1, 1 / 3, 1 / 10, 1 / 50, 1 / 100, 1 / 150)  # the paper's 1/c, and a third

PRESENCES = (0.25, 0.5, 0.75)
MISSING_PUBLISHED = {
    "OLVF": {"magic04": "53.2 / 54.6 / 56.2", "svmguide3": "52.1 / 53.5 / 53.6"},
    "OCDS": {"magic04": "51.9 / 53.4 / 53.8", "svmguide3": "50.8 / 51.9 / 50.4"},
    "OVFM": {"magic04": "55.8 / 61.1 / 60.8", "svmguide3": "54.3 / 58.1 / 59.7"},
    "DynFo": {"magic04": "52.8 / 55.1 / 56.8", "svmguide3": "50.8 / 51.0 / 50.6"},
    "Aux-Drop": {"magic04": "56.0 / 59.3 / 63.2", "svmguide3": "50.2 / 50.6 / 50.7"},
}


def fesl_table(tables: Mapping[str, pl.DataFrame], seeds: range) -> str:
    lines = []
    for name, table in tables.items():
        runs, tuning = scored_and_tuning_runs(name, table, 1.0, seeds)
        line, horizon = [name, report.share(majority_rate(table["label"]))], table.height // 2
        for at, (learner, own) in enumerate(FESL_METHODS.values()):
            grid = [spec(learner, **own, step=step, horizon=horizon) for step in FESL_STEPS]
            chosen = best(grid, tuning)
            line.append(report.spread([run.accuracy(chosen) for run in runs]))
            if name in FESL_PUBLISHED:
                line[-1] += f" ({report.share(FESL_PUBLISHED[name][at])})"
        lines.append(line)
    header = ["", "majority class", *FESL_METHODS]
    return report.table("Linear models, with every label (FESL's)", header, lines)


def missing_table(tables: Mapping[str, pl.DataFrame], learners: list[str], seeds: range) -> str:
    lines = [
        [f"{method}, published", *(figures.get(name, "") for name in tables)]
        for method, figures in MISSING_PUBLISHED.items()
    ]
    for learner in learners:
        cells = (
            " / ".join(f"{_balanced(table, learner, p, seeds):.1f}" for p in PRESENCES)
            for table in tables.values()
        )
        lines.append([f"`{learner}`", *cells])
    title = "Balanced accuracy in percent, with 25 / 50 / 75% of the features present"
    return report.table(title, ["", *tables], lines)


def _balanced(table: pl.DataFrame, learner: str, presence: float, seeds: range) -> float:
    scores = []
    for seed in seeds:
        rng = np.random.default_rng([seed, 2])
        frame = shuffled(table, seed).with_columns(
            pl.when(pl.Series(rng.random(table.height) < presence)).then(name).alias(name)
            for name in table.drop("label").columns
        )
        metrics = belated.replay(frame, learner=learner, seed=seed).metrics[learner]
        scores.append(metrics["balanced_accuracy"])
    return 100 * float(np.mean(scores))

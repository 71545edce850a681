"""Time and memory of a replay at ten times the rows, pending rows, features and classes.

    python -m benchmarks.scaling [--learner NAME] [--rows N]

Each case is a synthetic table, replayed in a process of its own with the default budget. Memory is
the peak that the replay adds to the table and the compiled code. Linux only.
"""

import argparse
import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import polars as pl

import belated
from benchmarks.memory import resident

_RUNS = 3
_MODELS = [("auto", it) for it in ("classification", "regression", "duration")]
_MODELS.append(("dogd", "classification"))


@dataclass(frozen=True)
class Case:
    rows: int
    pending: int
    features: int = 10
    classes: int = 3

    def table(self, task: str) -> pl.DataFrame:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(self.features, self.rows))
        scores = rng.normal(size=(self.classes, self.features)) @ x / self.features**0.5
        label = (scores + rng.gumbel(size=scores.shape)).argmax(0)
        now, amounts = (
            np.arange(self.rows, dtype=float),
            np.exp(scores[0] + rng.normal(size=self.rows)),
        )
        wait = amounts / amounts.mean() if task == "duration" else 1.0
        outcomes = {"classification": {"label": label}, "regression": {"label": amounts}}
        columns = {"now": now, "due": now + self.pending * wait, **outcomes.get(task, {})}
        return pl.DataFrame(columns | {f"x{j}": column for j, column in enumerate(x)})


def measure(case: Case, learner: str, task: str) -> tuple[float, float]:
    """The median time in seconds, and the first run's peak in MB."""
    replay = partial(belated.replay, event_time="now", label_time="due", learner=learner, task=task)
    table = case.table(task)
    replay(table.head(2000))
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before, seconds, peaks = resident("VmRSS"), [], []
    for _ in range(_RUNS):
        began = perf_counter()
        metrics = replay(table).metrics[learner]
        seconds.append(perf_counter() - began)
        peaks.append(resident("VmHWM") - before)
    if metrics["stats"]["evicted"]:
        raise RuntimeError(f"{case} does not fit the budget, so part of its work was left undone")
    return median(seconds), peaks[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", choices=dict(_MODELS))
    parser.add_argument("--rows", type=int, default=200_000)
    options = parser.parse_args()
    base, fresh = Case(options.rows, options.rows // 25), multiprocessing.get_context("spawn")
    print("| | As given |", " | ".join(f"10× {axis}" for axis in vars(base)), "|")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as process:
        for learner, task in (it for it in _MODELS if options.learner in (None, it[0])):
            first = process.submit(measure, base, learner, task).result()
            cells = ["{:.2f} s, {:.0f} MB".format(*first)]
            for axis, size in [*vars(base).items()][: 3 + (task == "classification")]:
                figures = process.submit(measure, replace(base, **{axis: 10 * size}), learner, task)
                cells.append("{:.1f}×, {:.1f}×".format(*np.divide(figures.result(), first)))
            print(f"| `{learner}`, {task} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

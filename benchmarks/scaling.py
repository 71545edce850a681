"""Time and memory of a replay at ten times the rows, pending rows, features and classes.

    python -m benchmarks.scaling [--learner SPEC]... [--rows N]

Each case is a synthetic table, replayed in a process of its own with the default budget. Memory is
the peak that the replay adds to the table and the compiled code. Linux only.
"""

import argparse
import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl

import belated
from benchmarks.memory import resident

_RUNS = 3


@dataclass(frozen=True)
class Case:
    rows: int
    pending: int
    features: int = 10
    classes: int = 3

    def table(self) -> pl.DataFrame:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(self.features, self.rows))
        scores = rng.normal(size=(self.classes, self.features)) @ x / self.features**0.5
        label = (scores + rng.gumbel(size=scores.shape)).argmax(0)
        return pl.DataFrame({"label": label, **{f"x{j}": column for j, column in enumerate(x)}})


def measure(case: Case, learner: str) -> tuple[float, float]:
    """The best time in seconds, and the first run's peak in MB."""
    table = case.table()
    belated.replay(table.head(2000), learner=learner, delay=10)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before, seconds, peaks = resident("VmRSS"), [], []
    for _ in range(_RUNS):
        began = perf_counter()
        metrics = belated.replay(table, learner=learner, delay=case.pending).metrics[learner]
        seconds.append(perf_counter() - began)
        peaks.append(resident("VmHWM") - before)
    if metrics["stats"]["evicted"]:
        raise RuntimeError(f"{case} does not fit the budget, so part of its work was left undone")
    return min(seconds), peaks[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", action="append")
    parser.add_argument("--rows", type=int, default=200_000)
    options = parser.parse_args()
    learners, base = options.learner or ["auto", "dogd"], Case(options.rows, options.rows // 25)
    print("| Case |", " | ".join(f"`{it}`, time | `{it}`, memory" for it in learners), "|")
    print("|---|" + "--:|--:|" * len(learners))
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as process:
        first = {it: process.submit(measure, base, it).result() for it in learners}
        title = ", ".join(f"{size:,} {axis}" for axis, size in vars(base).items())
        print(f"| {title} |", " | ".join(f"{s:.2f} s | {m:.0f} MB" for s, m in first.values()), "|")
        for axis, size in vars(base).items():
            cells, case = [], replace(base, **{axis: 10 * size})
            for learner in learners:
                figures = process.submit(measure, case, learner).result()
                cells += (f"{it:.1f}×" for it in np.divide(figures, first[learner]))
            print(f"| 10× {axis} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

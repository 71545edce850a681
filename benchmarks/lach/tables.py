"""Tables 2 to 4, and Figure 7 b. Every prediction uses only what came before its row."""

from time import process_time

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

import belated
from benchmarks.lach.page import COLOURS, Page, panels, spread
from benchmarks.lach.tasks import Groups, Task
from benchmarks.streams import TIMES

POOLED = ("densemble", "lasthint", "lach")
LEARNERS = ("dogd", "ff", "dual", "self-train", "adadelay", "granger", *POOLED, "auto")
POOL_MEMORY = "8GB"  # so that the budget never shortens a pool; little of it is used
_COMMONEST = "commonest class"
Results = dict[str, NDArray[np.float64]]  # for each learner, (runs, [ACC, AUC, rows a second])


def learner_spec(learner: str, task: Task, stream: pl.DataFrame) -> str:
    if learner == "auto":
        return learner
    rows = (stream["event_time"] == 0).sum()
    own = {"granger": ",every=1"} | dict.fromkeys(POOLED, ",pool=64,salvage=off")
    return f"{learner}:{task.options},round={rows}{own.get(learner, '')}"


def measure(task: Task, runs: int) -> Results:
    results: dict[str, list[list[float]]] = {learner: [] for learner in (*LEARNERS, _COMMONEST)}
    for seed in range(runs):
        stream = task.stream(np.random.default_rng(seed))
        scored = (stream["event_time"] > stream["label_time"].min()).to_numpy()
        labels = stream["label"].to_numpy()[scored]
        results[_COMMONEST].append([100 * np.bincount(labels).max() / labels.size, 50, np.nan])
        for learner in LEARNERS:
            spec, began = learner_spec(learner, task, stream), process_time()
            memory = POOL_MEMORY if learner in POOLED else None
            result = belated.replay(stream, **TIMES, learner=spec, seed=seed, memory=memory)
            speed = stream.height / (process_time() - began)
            lines = result.predictions.filter(scored)
            accuracy = (lines["prediction"] == lines["label"]).fill_null(False).mean()
            auc = np.mean([roc_auc_score(labels == c, lines[f"p_{c}"]) for c in np.unique(labels)])
            results[learner].append([100 * accuracy, 100 * auc, speed])
    return {learner: np.array(values) for learner, values in results.items()}


def _table(page: Page, tasks: list[Task], runs: int) -> Results:
    """Returns the last task's results."""
    columns = [measure(task, runs) for task in tasks]
    for at, name in enumerate(("ACC", "AUC")):
        page.table(
            [name, *(task.name for task in tasks)],
            (
                [f"`{row}`" if row in LEARNERS else row, *(spread(c[row][:, at]) for c in columns)]
                for row in columns[0]
                if row in LEARNERS or name == "ACC"
            ),
        )
    return columns[-1]


def compare(page: Page, groups: Groups, runs: int) -> None:
    page.section(
        "Benchmarks (Table 2)",
        f"In Tables 2 to 4, ACC and AUC are percentages over {runs} runs. Rows are scored from the "
        "first round that any label precedes, and AUC is the mean of each class against the rest. "
        "`auto` has its defaults. All other learners share one base model and one step.",
        "Each run draws 10 rounds of 100 rows, in the set's order. Labels come 200 or 300 rows "
        "late, as the column says. A round is trained for 30 plain gradient steps of 0.05, which "
        "is as far as the paper's 500 of 0.003. The activity sets use `conv1d`, portraits `mlp`.",
        "**These are not the paper's sets.** The activity sets are AdaTime's windows, of other "
        "sizes than the paper's, and `hhar` is the test split alone. `portraits_umap` is a "
        "9-number embedding of 6,000 portraits, not their pixels.",
    )
    _table(page, groups.benchmarks, runs)
    page.section(
        "The 2-D network on turning digits",
        "Not in the paper: it stands in for the portraits' pixels. scikit-learn's digits come in "
        "10 rounds of 100, turned by an angle that grows to 45°, with labels 2 rounds late. The "
        "base model is `conv2d`, trained as above.",
    )
    _table(page, [groups.digits], runs)
    page.section(
        "IoT monitoring (Table 3)",
        "100 rounds, a linear model, and the paper's 200 steps of 0.05 a round.",
        "**This is a very easy excerpt** of 1,196 of the paper's 7 million rows, shuffled. It has "
        "no latencies, so each round is delayed by 0 to 10 rounds at random.",
    )
    _table(page, [groups.iot], runs)
    page.section(
        "Loans (Table 4)",
        "100 rounds and `mlp`, with 30 steps of 0.05 a round where the paper has 200. Labels come "
        "at the end of the term: 26 or 43 rounds, as 36 or 60 of the paper's 139 months.",
        "**These are far smaller than the paper's 1.3 million loans**: 1,223 finished loans with "
        "82 features, and 39,786 with 13. They hold only what is known when a loan is issued, "
        "where the paper's 78 variables include the latest payments.",
    )
    _efficiency(page, groups.loans[-1], _table(page, groups.loans, runs))


def _efficiency(page: Page, task: Task, results: Results) -> None:
    page.section(
        "Accuracy against speed (Figure 7 b)",
        f"The runs of Table 4 on `{task.name}`. Speed is the median, in rows for each second of "
        "processor time, from the table to the predictions.",
    )
    speeds = {learner: np.median(results[learner][:, 2]) for learner in LEARNERS}
    figure, axes = panels(1, 2)
    for at, (axis, name) in enumerate(zip(axes, ("ACC", "AUC"), strict=True)):
        for learner, speed in speeds.items():
            values, colour = results[learner][:, at], COLOURS[learner]
            axis.errorbar(
                speed, values.mean(), values.std(ddof=1), fmt="o", c=colour, label=learner
            )
        axis.set(xscale="log", xlabel="rows a second", ylabel=f"{name} (%)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    page.table(["Learner", "Rows a second"], ([f"`{n}`", f"{s:,.0f}"] for n, s in speeds.items()))
    page.figure(figure, "efficiency", "Accuracy and AUC against rows a second")

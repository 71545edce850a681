"""Tables 2 to 4, and Figure 7 b. Every prediction uses only what came before its row."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product
from time import process_time

import numpy as np
import polars as pl
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

import belated
from benchmarks.lach.page import COLOURS, SOFT, VOTE, Page, panels, spec_of, spread
from benchmarks.lach.tasks import SCHEDULE, Groups, Task
from benchmarks.lach.tuning import CHOICES, PAPER, SEARCH, TUNED, search

POOLED = (VOTE, SOFT, "lach", "densemble", "lasthint")
LEARNERS = (*POOLED, "dogd", "ff", "dual", "self-train", "adadelay", "granger")
POOL_MEMORY = "8GB"  # so that the budget never shortens a pool; little of it is used
PAPER_STEP = 0.05
GRID = (0.0005, 0.0015, 0.005, 0.015, PAPER_STEP, 0.15, 0.5, 1.5, 5.0)
ACC, AUC, SPEED = range(3)
_TIMES = {name: name for name in ("event_time", "feature_time", "label_time")}


def learner_spec(learner: str, options: str, stream: pl.DataFrame) -> str:
    if learner == "auto":
        return learner
    own = {"granger": "every=1"} | dict.fromkeys(POOLED, "pool=64,salvage=off")
    return spec_of(learner, options, f"round={(stream['round'] == 0).sum()}", own.get(learner, ""))


@lru_cache(8)
def _stream(task: Task, seed: int) -> tuple[pl.DataFrame, NDArray[np.bool_]]:
    """With times in rows, and which rows are scored. What would come after the last never does."""
    stream = task.stream(np.random.default_rng(seed))
    first = pl.int_range(pl.len())
    second = (pl.col("due") + 1) * (pl.col("round") == 0).sum() - 0.5
    second = pl.when(second < pl.len() - 1).then(second)
    scored = (stream["round"] > stream["due"].min()) & ~stream["label_first"]
    return stream.with_columns(
        event_time=first,
        feature_time=pl.when("label_first").then(second).otherwise(first),
        label_time=pl.when("label_first").then(first).otherwise(second),
    ), scored.to_numpy()


@cache
def run(task: Task, learner: str, options: str, seed: int) -> tuple[float, float, float]:
    """ACC, AUC and rows a second."""
    stream, scored = _stream(task, seed)
    spec, began = learner_spec(learner, f"{task.options},{options}", stream), process_time()
    memory = POOL_MEMORY if learner in POOLED else None
    result = belated.replay(stream.drop(SCHEDULE), **_TIMES, learner=spec, seed=seed, memory=memory)
    speed = stream.height / (process_time() - began)
    lines, labels = result.predictions.filter(scored), stream["label"].filter(scored)
    accuracy = (lines["prediction"] == labels).fill_null(False).mean()
    auc = np.mean([roc_auc_score(labels == c, lines[f"p_{c}"]) for c in labels.unique()])
    return 100 * accuracy, 100 * auc, speed


def step_of(task: Task, learner: str, choice: str) -> float:
    task = task.tuned_as or task

    def cost(step: float) -> float:
        runs = (run(task, learner, f"step={step}", seed) for seed in task.tuning_seeds)
        return -sum(scores[ACC] + scores[AUC] for scores in runs)

    return PAPER_STEP if choice == PAPER else search(GRID, PAPER_STEP, cost)


def measure(task: Task, learner: str, choice: str, more: str = "") -> NDArray[np.float64]:
    """A line of ACC, AUC and SPEED for each run."""
    options = "" if learner == "auto" else f"step={step_of(task, learner, choice)}{more}"
    return np.array([run(task, learner, options, seed) for seed in task.seeds])


def _commonest(task: Task, seed: int) -> float:
    stream, scored = _stream(task, seed)
    return 100 * np.bincount(stream["label"].filter(scored)).max() / scored.sum()


def _tables(page: Page, tasks: list[Task], learners: Sequence[str]) -> None:
    def cell(task: Task, learner: str, choice: str, at: int) -> str:
        text = spread(measure(task, learner, choice)[:, at])
        has_step = (choice, at) == (TUNED, ACC) and learner != "auto"
        return f"{text} ({step_of(task, learner, choice):g})" if has_step else text

    columns = {TUNED: [task for task in tasks if task.tuning_seeds], PAPER: tasks}
    for (at, name), choice in product(((ACC, "ACC"), (AUC, "AUC")), CHOICES):
        if not (shown := columns[choice]):
            continue
        lines = [
            [f"`{learner}`", *(cell(task, learner, choice, at) for task in shown)]
            for learner in [*learners, "auto"]
        ]
        if at == ACC:
            shares = ([_commonest(task, seed) for seed in task.seeds] for task in shown)
            lines.append(["commonest class", *map(spread, shares)])
        page.table([f"{name}, {choice}", *(task.name for task in shown)], lines)


def compare(page: Page, groups: Groups) -> None:
    page.section(
        "Benchmarks (Table 2)",
        "In Tables 2 to 4, ACC and AUC are percentages over seeds 0 to 4. Rows are scored from the "
        "first round that any label precedes, and AUC is the mean of each class against the rest. "
        "`auto` has its defaults. All other learners share one base model.",
        f"Each learner runs with the paper's step of {PAPER_STEP}, and with its own tuned step, "
        "which is in brackets. That is chosen for ACC plus AUC on seed 100, from "
        f"{', '.join(f'{step:g}' for step in GRID)}, starting at the paper's. {SEARCH} That seed "
        "draws or shuffles the same set, so it shares rows with the scored ones, and one seed's "
        "choice can be a little worse than the paper's.",
        "Each run draws 10 rounds of 100 rows, in the set's order. Labels come 200 or 300 rows "
        "late, as the column says. A round is trained for 30 plain gradient steps, which at 0.05 "
        "go as far as the paper's 500 of 0.003. The activity sets use `conv1d`, portraits `mlp`. "
        "Convolutions are slow, so a learner has one step for all three activity sets, tuned on "
        "`hhar`, and their delay of 300 and `digits` run only at the paper's step. Portraits at "
        "300 take the steps tuned at 200.",
        "**These are not the paper's sets.** The activity sets are AdaTime's windows, of other "
        "sizes than the paper's, and `hhar` is the test split alone. `portraits_umap` is a "
        "9-number embedding of 6,000 portraits. `digits` stands in for their pixels: "
        "scikit-learn's digits under `conv2d`, turned by an angle that grows to 45°.",
    )
    _tables(page, groups.benchmarks, [learner for learner in LEARNERS if learner != SOFT])
    page.section(
        "IoT monitoring (Table 3)",
        "100 rounds, a linear model, and the paper's 200 steps a round.",
        "In Tables 3 and 4, a column marked `both late` has the delays of section 7.3, at both "
        "the label and the feature level. The paper gives no share, so in a random half of the "
        "rows the label comes at once, among the round's other rows, and the features after the "
        "delay. Those rows are never scored, since their label is known.",
        "**This is a very easy excerpt** of 1,196 of the paper's 7 million rows, shuffled. It has "
        "no latencies, so each round is delayed by 0 to 10 rounds at random.",
    )
    _tables(page, groups.iot, LEARNERS)
    page.section(
        "Loans (Table 4)",
        "100 rounds and `mlp`, with 30 steps a round where the paper has 200. Labels come "
        "at the end of the term: 26 or 43 rounds, as 36 or 60 of the paper's 139 months.",
        "**These are far smaller than the paper's 1.3 million loans**: 1,223 finished loans with "
        "82 features, and for each run 10,000 drawn from 39,786 with 13. They hold only what is "
        "known when a loan is issued, where the paper's 78 variables include the latest payments.",
        "The larger set is scored on seeds 0 to 2. Both its columns take the steps tuned on seeds "
        "100 to 102 with late labels only.",
    )
    _tables(page, groups.loans, LEARNERS)
    mixed = [it for it in groups.iot + groups.loans if _stream(it, 0)[0]["label_first"].any()]
    _sketch(page, mixed)
    _efficiency(page, groups.loans[-1])


def _sketch(page: Page, tasks: list[Task]) -> None:
    page.section(
        "The sketch on real data",
        f"`{VOTE}` at its tuned step, less the same with `sketch=off` on the same stream, so above "
        "zero means that the sketch helps the rows that are scored.",
    )
    gains = {
        task.name: measure(task, VOTE, TUNED) - measure(task, VOTE, TUNED, ",sketch=off")
        for task in tasks
    }
    lines = ([name, spread(it[:, ACC]), spread(it[:, AUC])] for name, it in gains.items())
    page.table(["Set", "ACC", "AUC"], lines)


def _efficiency(page: Page, task: Task) -> None:
    page.section(
        "Accuracy against speed (Figure 7 b)",
        f"The tuned runs of Table 4 on `{task.name}`. Speed is the median, in rows for each second "
        "of processor time, from the table to the predictions.",
    )
    results = {learner: measure(task, learner, TUNED) for learner in (*LEARNERS, "auto")}
    speeds = {learner: np.median(values[:, SPEED]) for learner, values in results.items()}
    figure, axes = panels(1, 2)
    for axis, at, name in zip(axes, (ACC, AUC), ("ACC", "AUC"), strict=True):
        for learner, speed in speeds.items():
            values, colour = results[learner][:, at], COLOURS[learner]
            axis.errorbar(
                speed, values.mean(), values.std(ddof=1), fmt="o", c=colour, label=learner
            )
        axis.set(xscale="log", xlabel="rows a second", ylabel=f"{name} (%)")
        # Over about one decade, a log axis labels its minor ticks too, and they overlap.
        axis.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=EngFormatter(sep=""),
            minor_locator=NullLocator(),
        )
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    page.table(["Learner", "Rows a second"], ([f"`{n}`", f"{s:,.0f}"] for n, s in speeds.items()))
    page.figure(figure, "efficiency", "Accuracy and AUC against rows a second")

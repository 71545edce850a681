"""Figure 7 a: how far each learner's hints are from the gradients that they stand in for."""

from itertools import product, zip_longest

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.manifold import TSNE

import belated
from belated.learners.delayed.pool import hint
from benchmarks.lach.page import COLOURS, SOFT, VOTE, Page, panels
from benchmarks.lach.tables import learner_spec
from benchmarks.lach.tasks import SCHEDULE, Task

Vectors = NDArray[np.float64]
_STEPS = (0.05, 0.005)


def trace(spec: str, stream: pl.DataFrame) -> tuple[Vectors, Vectors]:
    """Each round's hint and gradient, read from inside the learner."""
    model = belated.Model(spec)
    learner, labels = model._engine.pipeline.learner, stream["label"].to_list()
    features = stream.drop("label", *SCHEDULE).to_dicts()
    opens, due, label_first = (stream[column].to_numpy() for column in SCHEDULE)
    rounds, servers, hints, errors = opens.max() + 1, {}, {}, {}

    def held(t: int) -> Vectors:
        space, vector = learner.network.vectors, hint(servers[t])
        return np.append(space.inputs[vector, : space.slots], space.rest[vector])

    def deliver(rows: NDArray[np.bool_], is_first_half: bool) -> None:
        for row in np.flatnonzero(rows).tolist():
            if label_first[row] == is_first_half:
                model.label(row, labels[row])
            else:
                model.observe(row, features[row])

    for t in range(due.max() + 1):
        if t < rounds:
            deliver(opens == t, True)
            servers[t] = learner.pool.current
            hints[t] = held(t)
        deliver(due == t, False)
        for s in np.unique(opens[due == t]):
            errors[s] = held(s)  # feedback leaves the hint less the gradient there
    played, missed = (np.array([found[t] for t in range(rounds)]) for found in (hints, errors))
    np.testing.assert_allclose((missed**2).sum(), model.stats()["learner_stats"]["hint_error"])
    return played, played - missed


def hint_error(page: Page, tasks: list[Task]) -> None:
    page.section(
        "Hint error (Figure 7 a)",
        "The sum of squared distances from hint to gradient, on the first stream of each column of "
        "Table 3, with one step a round: the paper's 0.05, and a tenth of it. `densemble` has no "
        f"hint, so its figure is the size of the gradients. The picture is of `{tasks[-1].name}`. "
        "In the t-SNE views a line joins a round's hint (a dot, darker when later) to its gradient "
        "(a cross).",
    )
    figure, axes = panels(len(_STEPS), 3)
    totals: dict[str, list[str]] = {VOTE: [], "lasthint": [], SOFT: [], "densemble": []}
    cases = list(product(tasks, zip(_STEPS, axes, strict=True)))
    for task, (step, (curves, *views)) in cases:
        stream = task.stream(np.random.default_rng(0))
        for (learner, line), view in zip_longest(totals.items(), views):
            hints, gradients = trace(learner_spec(learner, f"step={step}", stream), stream)
            errors = ((hints - gradients) ** 2).sum(axis=1).cumsum()
            line.append(f"{errors[-1]:,.0f}")
            if task is tasks[-1]:
                curves.plot(errors, color=COLOURS[learner], label=learner)
            if task is tasks[-1] and view:
                _embed(view, hints, gradients)
                view.set(title=f"{learner}, step {step}", xticks=[], yticks=[])
        curves.set(title=f"step {step}", xlabel="round", ylabel="cumulative hint error")
    axes[0, 0].legend()
    header = ["Learner", *(f"{task.name}, step {step}" for task, (step, _) in cases)]
    page.table(header, ([f"`{learner}`", *line] for learner, line in totals.items()))
    page.figure(figure, "hint-error", "Cumulative hint error, and t-SNE views of hints")


def _embed(view: Axes, hints: Vectors, gradients: Vectors) -> None:
    guessed, true = np.split(TSNE(random_state=0).fit_transform(np.vstack([hints, gradients])), 2)
    view.plot(*np.stack([guessed, true]).transpose(2, 0, 1), color="0.85", lw=0.5, zorder=0)
    view.scatter(*guessed.T, c=np.arange(len(hints)), cmap="viridis_r", s=14)
    view.scatter(*true.T, color="0.4", marker="x", s=14, linewidths=0.8)

"""Figure 7 a: how far each learner's hints are from the gradients that they stand in for."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.manifold import TSNE

import belated
from belated.learners.delayed.pool import hint
from benchmarks.lach.page import COLOURS, Page, panels
from benchmarks.lach.tables import learner_spec
from benchmarks.lach.tasks import Task
from benchmarks.streams import TIMES

Vectors = NDArray[np.float64]
_STEPS = (0.05, 0.005)


def trace(spec: str, stream: pl.DataFrame) -> tuple[Vectors, Vectors]:
    """Each round's hint and gradient, read from inside the learner."""
    model = belated.Model(spec)
    learner, labels = model._engine.pipeline.learner, stream["label"].to_list()
    features = stream.drop("label", *TIMES).to_dicts()
    opens, due = (stream[column].to_numpy() for column in TIMES)
    rounds, servers, hints, errors = opens.max() + 1, {}, {}, {}

    def held(t: int) -> Vectors:
        space, vector = learner.network.vectors, hint(servers[t])
        return np.append(space.inputs[vector, : space.slots], space.rest[vector])

    for t in range(due.max() + 1):
        if t < rounds:
            for row in np.flatnonzero(opens == t).tolist():
                model.observe(row, features[row])
            servers[t] = learner.pool.current
            hints[t] = held(t)
        for row in np.flatnonzero(due == t).tolist():
            model.label(row, labels[row])
        for s in np.unique(opens[due == t]):
            errors[s] = held(s)  # feedback leaves the hint less the gradient there
    played, missed = (np.array([found[t] for t in range(rounds)]) for found in (hints, errors))
    np.testing.assert_allclose((missed**2).sum(), model.stats()["learner_stats"]["hint_error"])
    return played, played - missed


def hint_error(page: Page, task: Task) -> None:
    page.section(
        "Hint error (Figure 7 a)",
        f"The sum of squared distances from hint to gradient, on the first stream of Table 3 "
        f"(`{task.name}`), with one step a round: the paper's 0.05, and a tenth of it. `densemble` "
        "has no hint, so its figure is the size of the gradients. In the t-SNE views a line joins "
        "a round's hint (a dot, darker when later) to its gradient (a cross).",
    )
    stream = task.stream(np.random.default_rng(0))
    figure, axes = panels(len(_STEPS), 3)
    totals: dict[str, list[str]] = {"lach": [], "lasthint": [], "densemble": []}
    for step, (curves, *views) in zip(_STEPS, axes, strict=True):
        stepped = replace(task, options=f"step={step}")
        for (learner, line), view in zip_longest(totals.items(), views):
            hints, gradients = trace(learner_spec(learner, stepped, stream), stream)
            errors = ((hints - gradients) ** 2).sum(axis=1).cumsum()
            line.append(f"{errors[-1]:,.0f}")
            curves.plot(errors, color=COLOURS[learner], label=learner)
            if view:
                _embed(view, hints, gradients)
                view.set(title=f"{learner}, step {step}", xticks=[], yticks=[])
        curves.set(title=f"step {step}", xlabel="round", ylabel="cumulative hint error")
    axes[0, 0].legend()
    header = ["Learner", *(f"step {step}" for step in _STEPS)]
    page.table(header, ([f"`{learner}`", *line] for learner, line in totals.items()))
    page.figure(figure, "hint-error", "Cumulative hint error, and t-SNE views of hints")


def _embed(view: Axes, hints: Vectors, gradients: Vectors) -> None:
    guessed, true = np.split(TSNE(random_state=0).fit_transform(np.vstack([hints, gradients])), 2)
    view.plot(*np.stack([guessed, true]).transpose(2, 0, 1), color="0.85", lw=0.5, zorder=0)
    view.scatter(*guessed.T, c=np.arange(len(hints)), cmap="viridis_r", s=14)
    view.scatter(*true.T, color="0.4", marker="x", s=14, linewidths=0.8)

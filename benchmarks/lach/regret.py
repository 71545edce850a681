"""The experiments on the synthetic stream: Figures 5 and 6, Corollary 2 and the pool policies."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from benchmarks.lach.page import COLOURS, SOFT, VOTE, Page, panels, spread
from benchmarks.lach.synthetic import RADIUS, Run, Setting, run, spec, stream_of
from benchmarks.lach.tuning import CHOICES, PAPER, SEARCH, TUNED, search

PAPER_STEPS = {VOTE: 0.3, SOFT: 0.3, "lasthint": 0.3, "densemble": 0.3, "dogd": 0.003}
SPEEDS = {"slow": 0.01, "fast": 0.05}
DELAY = 20
_SIGNS = {"final_regret": 1, "log_loss": 1, "accuracy": -1}  # that make each measure a cost
_CASES = list(product(CHOICES, SPEEDS))
_CASE_NAMES = [f"{speed}, {choice}" for choice, speed in _CASES]


@dataclass(frozen=True)
class Study:
    rounds: int
    seeds: range
    tuning_seeds: range
    grid: tuple[float, ...]
    delays: tuple[int, ...]
    drifts: tuple[float, ...]
    budgets: tuple[int, ...]

    def setting(self, drift: float, delay: int = DELAY) -> Setting:
        return Setting(drift, delay, self.rounds)

    def step(
        self, choice: str, learner: str, setting: Setting, measure: str, **options: object
    ) -> float:
        def cost(step: float) -> float:
            text = spec(learner, step, setting.radius, **options)
            runs = (run(text, setting, seed) for seed in self.tuning_seeds)
            return _SIGNS[measure] * sum(getattr(it, measure) for it in runs)

        return PAPER_STEPS[learner] if choice == PAPER else search(self.grid, 0.3, cost)

    def runs(
        self,
        choice: str,
        learner: str,
        setting: Setting,
        measure: str = "final_regret",
        **options: object,
    ) -> list[Run]:
        """One for each seed. A tuned step is tuned for `measure`."""
        step = self.step(choice, learner, setting, measure, **options)
        text = spec(learner, step, setting.radius, **options)
        return [run(text, setting, seed) for seed in self.seeds]

    def cell(
        self, choice: str, learner: str, setting: Setting, measure: str, **options: object
    ) -> str:
        case, digits = (choice, learner, setting, measure), 3 if measure == "log_loss" else 1
        return f"{spread(self.scores(*case, **options), digits)} ({self.step(*case, **options):g})"

    def scores(
        self, choice: str, learner: str, setting: Setting, measure: str, **options: object
    ) -> NDArray[np.float64]:
        runs = self.runs(choice, learner, setting, measure, **options)
        return np.array([getattr(it, measure) for it in runs])


FULL = Study(
    rounds=1200,
    seeds=range(5),
    tuning_seeds=range(100, 102),
    grid=(0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    delays=(10, 20, 80),
    drifts=(0.002, 0.01, 0.05, 0.2),
    budgets=(4, 8, 16, 32),
)
QUICK = Study(40, range(2), range(100, 101), (0.03, 0.3), (20,), (0.01, 0.05), (4, 32))


def _mean_curve(runs: list[Run]) -> NDArray[np.float64]:
    return np.mean([it.regret for it in runs], axis=0)


def _span(seeds: range) -> str:
    return f"{seeds[0]} {'and' if len(seeds) == 2 else 'to'} {seeds[-1]}"


def _title(measure: str) -> str:
    return measure.replace("_", " ").capitalize()


def curves(page: Page, study: Study) -> None:
    page.section(
        "Slow and fast drift (Figure 5 a, b)",
        f"{study.rounds:,} rounds of 8 rows, a mean delay of {DELAY} rounds, and a ball of "
        "diameter 1. The paper leaves three things open, and we chose 5 features, late features "
        "for half the rows, and a drift that is the deviation of each coordinate's move.",
        "Regret is the paper's: of weights that have seen their whole round's first halves, labels "
        "included, against the best fixed weights. A learner that follows the drift can go below "
        "zero. Accuracy (in percent) and log loss are of the answers that features-first rows got "
        "as they came.",
        f"A step is tuned for each measure on seeds {_span(study.tuning_seeds)}, from "
        f"{', '.join(f'{step:g}' for step in study.grid)}, starting at 0.3. {SEARCH} The tables "
        f"are over seeds {_span(study.seeds)}, with the step in brackets.",
    )
    for measure in _SIGNS:
        lines = (
            [f"`{it}`", *(study.cell(a, it, study.setting(SPEEDS[b]), measure) for a, b in _CASES)]
            for it in PAPER_STEPS
        )
        page.table([_title(measure), *_CASE_NAMES], lines)
    figure, axes = panels(2, 2, sharex=True, sharey="col")
    for (axis, (choice, speed)), learner in product(
        zip(axes.flat, _CASES, strict=True), PAPER_STEPS
    ):
        runs = study.runs(choice, learner, study.setting(SPEEDS[speed]))
        axis.plot(_mean_curve(runs), color=COLOURS[learner], label=learner)
        axis.set(title=f"{speed} drift, {choice}", xlabel="round", ylabel="regret")
    axes[0, 0].legend()
    page.figure(figure, "regret", "Mean regret by round")
    page.text("The hint error under the paper's steps. With no hint it is the gradients' size.")
    errors = {
        learner: [
            spread(study.scores(PAPER, learner, study.setting(drift), "hint_error"))
            for drift in SPEEDS.values()
        ]
        for learner in PAPER_STEPS
        if learner != "dogd"
    }
    page.table(["Learner", *SPEEDS], ([f"`{learner}`", *line] for learner, line in errors.items()))


def heat_map(page: Page, study: Study) -> None:
    page.section(
        "Delay by drift (Figure 5 c)",
        "Means over the seeds. Steps are tuned for each cell and each measure. The table counts "
        "the cells in which a reading of LACH is better than `dogd`, and gives the range of its "
        "figure less that of `dogd`. The maps have tuned steps, and blue is better.",
    )
    cells = [[study.setting(drift, delay) for drift in study.drifts] for delay in study.delays]
    learners, measures = (VOTE, SOFT, "dogd"), ("final_regret", "accuracy")

    def means(choice: str, learner: str, measure: str) -> NDArray[np.float64]:
        return np.array(
            [[study.scores(choice, learner, it, measure).mean() for it in row] for row in cells]
        )

    def against_dogd(choice: str, learner: str, measure: str) -> str:
        gaps = means(choice, learner, measure) - means(choice, "dogd", measure)
        wins = np.count_nonzero(_SIGNS[measure] * gaps < 0)
        return f"{wins} of {gaps.size} ({gaps.min():+.1f} to {gaps.max():+.1f})"

    page.table(
        ["Reading", "Final regret", "Accuracy"],
        (
            [f"`{learner}`, {choice}", *(against_dogd(choice, learner, it) for it in measures)]
            for choice, learner in product(CHOICES, (VOTE, SOFT))
        ),
    )
    figure, axes = panels(len(measures), len(learners))
    for line, measure in zip(axes, measures, strict=True):
        maps = np.array([means(TUNED, learner, measure) for learner in learners])
        costs = _SIGNS[measure] * (maps - maps.mean())
        reach = 1.3 * np.abs(costs).max()  # keeps the cells light enough to read
        for axis, learner, values, cost in zip(line, learners, maps, costs, strict=True):
            axis.imshow(cost, cmap="coolwarm", vmin=-reach, vmax=reach, aspect="auto")
            for (row, column), value in np.ndenumerate(values):
                axis.text(column, row, f"{value:.1f}", ha="center", va="center")
            axis.set_xticks(range(len(study.drifts)), study.drifts)
            axis.set_yticks(range(len(study.delays)), study.delays)
            title = f"{learner}: {measure.replace('_', ' ')}"
            axis.set(title=title, xlabel="drift", ylabel="mean delay (rounds)")
    page.figure(figure, "heat-map", "Final regret and accuracy by delay and drift")


def drift_measure(page: Page, study: Study) -> None:
    page.section(
        "Regret against the drift measure (Corollary 2)",
        f"`{VOTE}` with the paper's step. Tracking regret is against each round's best weights.",
    )
    figure, axes = panels(1, 3)
    lines, names = [], ("hint error", "regret", "tracking regret")
    for drift in study.drifts:
        setting, points = study.setting(drift), []
        for seed, result in zip(study.seeds, study.runs(PAPER, VOTE, setting), strict=True):
            stream = stream_of(setting, seed)
            measure, regret = stream.drift_measure(result.models), result.regret[-1]
            points.append((measure, result.hint_error, regret, regret + stream.tracking_gain()))
        measures, *columns = np.transpose(points)
        lines.append([drift, spread(measures, 2), *map(spread, columns)])
        for axis, name, values in zip(axes, names, columns, strict=True):
            axis.scatter(measures, values, label=f"drift {drift}")
            axis.set(xscale="log", xlabel="$V_T$", ylabel=name)
    axes[0].legend()
    page.table(["Drift", "V_T", *map(str.capitalize, names)], lines)
    page.figure(figure, "drift-measure", "Hint error and regret against the drift measure")


def wider_ball(page: Page, study: Study) -> None:
    page.section(
        "A wider ball",
        "Not in the paper. Its ball keeps any fixed weights unsure of rows that they get right. "
        "This one is ten times as wide. Drift is slow, and steps are tuned for each measure.",
    )
    setting = replace(study.setting(SPEEDS["slow"]), radius=10 * RADIUS)
    page.table(
        ["Learner", *map(_title, _SIGNS)],
        (
            [f"`{learner}`", *(study.cell(TUNED, learner, setting, it) for it in _SIGNS)]
            for learner in (VOTE, "dogd")
        ),
    )


def ablation(page: Page, study: Study) -> None:
    page.section(
        "Ablation (Figure 6)",
        "Final regret, with each variant's step in brackets. The curves have tuned steps.",
    )
    variants = {
        VOTE: {},
        "without the pseudo-label": {"ensemble": False},
        "without the sketch": {"sketch": False},
        "without both": {"ensemble": False, "sketch": False},
    }
    figure, axes = panels(1, 2)
    for axis, (speed, drift) in zip(axes, SPEEDS.items(), strict=True):
        for name, options in variants.items():
            runs = study.runs(TUNED, VOTE, study.setting(drift), **options)
            axis.plot(_mean_curve(runs), label=name)
        axis.set(title=f"{speed} drift", xlabel="round", ylabel="regret")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    cases = [(choice, VOTE, study.setting(SPEEDS[speed])) for choice, speed in _CASES]
    page.table(
        ["Variant", *_CASE_NAMES],
        (
            [name, *(study.cell(*case, "final_regret", **options) for case in cases)]
            for name, options in variants.items()
        ),
    )
    page.figure(figure, "ablation", "Mean regret without each hint")


def pool_policies(page: Page, study: Study) -> None:
    page.section(
        "Pool policies under a budget (section 4.3)",
        f"Final regret of `{VOTE}` under slow drift and delays of 10 to 30 rounds. Salvage, which "
        "is ours, learns from labels whose round was abandoned. The curves have tuned steps.",
    )
    variants = {
        "oldest dropping": {"policy": "oldest"},
        "matching by rounds served": {"policy": "matching"},
        "matching by creation time": {"policy": "matching", "match_by": "creation"},
        "oldest dropping with salvage": {"policy": "oldest", "salvage": True},
    }
    figure, axis = panels(1, 1)
    case = VOTE, study.setting(SPEEDS["slow"]), "final_regret"
    for name, options in variants.items():
        finals = [study.scores(TUNED, *case, pool=it, **options).mean() for it in study.budgets]
        axis.plot(study.budgets, finals, marker="o", label=name)
    for choice in CHOICES:
        lines = (
            [name, *(study.cell(choice, *case, pool=it, **options) for it in study.budgets)]
            for name, options in variants.items()
        )
        page.table([f"Most models, {choice}", *study.budgets], lines)
    axis.set(xlabel="most models", ylabel="final regret")
    axis.set_yscale("symlog", linthresh=10)
    axis.set_xticks(study.budgets)
    axis.set_yticks([-10, -5, 0, 5, 10, 30, 100])
    axis.yaxis.set_major_formatter("{x:g}")
    axis.legend()
    page.figure(figure, "pool-policies", "Final regret by the pool's budget")

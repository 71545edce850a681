"""The experiments on the synthetic stream: Figures 5 and 6, Corollary 2 and the pool policies."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from benchmarks.lach.page import COLOURS, Page, panels, spread
from benchmarks.lach.synthetic import DriftingStream, Setting, run, spec

PAPER_STEPS = {"dogd": 0.003, "densemble": 0.3, "lasthint": 0.3, "lach": 0.3}
SPEEDS = {"slow": 0.01, "fast": 0.05}
CHOICES = ("the paper's steps", "tuned steps")
DELAY = 20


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

    def step(self, choice: str, learner: str, setting: Setting, **options: object) -> float:
        def regret(step: float) -> float:
            text = spec(learner, step, **options)
            return sum(run(text, setting, seed).regret[-1] for seed in self.tuning_seeds)

        return PAPER_STEPS[learner] if choice == CHOICES[0] else min(self.grid, key=regret)

    def regrets(
        self, choice: str, learner: str, setting: Setting, **options: object
    ) -> NDArray[np.float64]:
        """Cumulative regret, a line for each seed."""
        text = spec(learner, self.step(choice, learner, setting, **options), **options)
        return np.array([run(text, setting, seed).regret for seed in self.seeds])


FULL = Study(
    rounds=1200,
    seeds=range(5),
    tuning_seeds=range(100, 102),
    grid=(0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    delays=(10, 20, 80),
    drifts=(0.002, 0.01, 0.05, 0.2),
    budgets=(4, 8, 16, 24, 32),
)
QUICK = Study(80, range(2), range(100, 101), (0.03, 0.3), (10, 20), (0.01, 0.05), (4, 32))


def curves(page: Page, study: Study) -> None:
    page.section(
        "Regret under slow and fast drift (Figure 5 a, b)",
        f"{study.rounds:,} rounds of 8 rows, a mean delay of {DELAY} rounds, and a ball of "
        "diameter 1. The paper leaves three things open, and we chose 5 features, late features "
        "for half the rows, and a drift that is the deviation of each coordinate's move. Regret is "
        "against the best fixed weights, so a learner that follows the drift can go below zero.",
        f"Tuned steps are the best of {', '.join(f'{step:g}' for step in study.grid)} on "
        f"{len(study.tuning_seeds)} other seeds. The table has the final regret over "
        f"{len(study.seeds)} seeds, with the step in brackets.",
    )
    figure, axes = panels(2, 2, sharex=True, sharey="col")
    cells: dict[str, list[str]] = {learner: [] for learner in PAPER_STEPS}
    cases = list(product(CHOICES, SPEEDS))
    for axis, (choice, speed) in zip(axes.flat, cases, strict=True):
        setting = study.setting(SPEEDS[speed])
        for learner, line in cells.items():
            regrets = study.regrets(choice, learner, setting)
            axis.plot(regrets.mean(axis=0), color=COLOURS[learner], label=learner)
            line.append(f"{spread(regrets[:, -1])} ({study.step(choice, learner, setting):g})")
        axis.set(title=f"{speed} drift, {choice}", xlabel="round", ylabel="regret")
    axes[1, 0].legend()
    header = ["Learner", *(f"{speed}, {choice}" for choice, speed in cases)]
    page.table(header, ([f"`{learner}`", *line] for learner, line in cells.items()))
    page.figure(figure, "regret", "Mean regret by round")
    page.text("The hint error under the paper's steps. With no hint it is the gradients' size.")
    errors = {
        learner: [
            spread(
                [run(spec(learner, step), study.setting(drift), s).hint_error for s in study.seeds]
            )
            for drift in SPEEDS.values()
        ]
        for learner, step in PAPER_STEPS.items()
        if learner != "dogd"
    }
    page.table(["Learner", *SPEEDS], ([f"`{learner}`", *line] for learner, line in errors.items()))


def heat_map(page: Page, study: Study) -> None:
    page.section(
        "Delay by drift (Figure 5 c)",
        "Mean final regret. Steps are tuned for each cell on its own.",
    )
    cells = [[study.setting(drift, delay) for drift in study.drifts] for delay in study.delays]
    maps = {
        (choice, learner): np.array(
            [[study.regrets(choice, learner, cell)[:, -1].mean() for cell in row] for row in cells]
        )
        for choice, learner in product(CHOICES, ("dogd", "lach"))
    }
    figure, axes = panels(2, 2)
    reach = 1.3 * np.abs(list(maps.values())).max()  # keeps the cells light enough to read
    for axis, ((choice, learner), values) in zip(axes.flat, maps.items(), strict=True):
        axis.imshow(values, cmap="coolwarm", vmin=-reach, vmax=reach, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            axis.text(column, row, f"{value:.1f}", ha="center", va="center")
        axis.set_xticks(range(len(study.drifts)), study.drifts)
        axis.set_yticks(range(len(study.delays)), study.delays)
        axis.set(title=f"{learner}, {choice}", xlabel="drift", ylabel="mean delay (rounds)")
    wins = [(maps[choice, "lach"] < maps[choice, "dogd"]) for choice in CHOICES]
    page.table(
        ["Steps", "Cells where `lach` is below `dogd`"],
        ([choice, f"{won.sum()} of {won.size}"] for choice, won in zip(CHOICES, wins, strict=True)),
    )
    page.figure(figure, "heat-map", "Final regret by delay and drift")


def drift_measure(page: Page, study: Study) -> None:
    page.section(
        "Regret against the drift measure (Corollary 2)",
        "`lach` with the paper's step. Tracking regret is against each round's own best weights.",
    )
    figure, axes = panels(1, 3)
    lines, names = [], ("hint error", "regret", "tracking regret")
    for drift in study.drifts:
        setting, points = study.setting(drift), []
        for seed in study.seeds:
            stream, result = DriftingStream(setting, seed), run(spec("lach", 0.3), setting, seed)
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


def ablation(page: Page, study: Study) -> None:
    page.section(
        "Ablation (Figure 6)",
        "With the paper's step. Each figure is a variant's final regret less that of `lach` on the "
        "same stream, so above zero means that the missing hint was helping.",
    )
    variants = {
        "lach": {},
        "without the pseudo-label": {"ensemble": False},
        "without the sketch": {"sketch": False},
        "without both": {"ensemble": False, "sketch": False},
    }
    figure, axes = panels(1, 2)
    cells: dict[str, list[str]] = {name: [] for name in list(variants)[1:]}
    for axis, (speed, drift) in zip(axes, SPEEDS.items(), strict=True):
        regrets = {
            name: study.regrets(CHOICES[0], "lach", study.setting(drift), **options)
            for name, options in variants.items()
        }
        for name, values in regrets.items():
            axis.plot(values.mean(axis=0), label=name)
        for name, line in cells.items():
            line.append(spread(regrets[name][:, -1] - regrets["lach"][:, -1]))
        axis.set(title=f"{speed} drift", xlabel="round", ylabel="regret")
    axes[0].legend()
    page.table(["Variant", *SPEEDS], ([name, *line] for name, line in cells.items()))
    page.figure(figure, "ablation", "Mean regret without each hint")


def pool_policies(page: Page, study: Study) -> None:
    page.section(
        "Pool policies under a budget (section 4.3)",
        "Final regret of `lach` with the paper's step, under slow drift and delays of 10 to 30 "
        "rounds. Salvage, which is ours, learns from labels whose round was abandoned.",
    )
    variants = {
        "oldest dropping": {"policy": "oldest"},
        "asynchronicity matching": {"policy": "matching"},
        "oldest dropping with salvage": {"policy": "oldest", "salvage": True},
    }
    figure, axis = panels(1, 1)
    lines, setting = [], study.setting(SPEEDS["slow"])
    for name, options in variants.items():
        finals = [
            study.regrets(CHOICES[0], "lach", setting, pool=budget, **options)[:, -1]
            for budget in study.budgets
        ]
        axis.plot(study.budgets, np.mean(finals, axis=1), marker="o", label=name)
        lines.append([name, *map(spread, finals)])
    axis.set(xlabel="most models", ylabel="final regret", yscale="log")
    axis.legend()
    page.table(["Most models", *study.budgets], lines)
    page.figure(figure, "pool-policies", "Final regret by the pool's budget")

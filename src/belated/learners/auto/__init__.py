"""The default learner: a stack of online experts that treats pending labels as evidence.

A batch of steps goes through three passes: prepare.py writes dense rows and training targets,
experts/pool.py runs the experts on them, and mixing/stacking.py mixes their logits into answers.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from belated.core.spec import LearnerSpec, option

if TYPE_CHECKING:
    from belated.core.learner import Learner


@dataclass(frozen=True, kw_only=True)
class Auto(LearnerSpec):
    """The default: trees, a network and simpler experts, mixed, with hints from pending rows.

    There is nothing to tune. The options turn parts off, to measure them or to save time.
    """

    name = "auto"
    tasks = ("classification", "regression", "duration")

    linear: bool = option(True, "expert: a linear model")
    additive: bool = option(True, "expert: a curve for each number, with categories and crosses")
    network: bool = option(True, "expert: a small neural network")
    trees: bool = option(True, "expert: boosted trees")
    neighbours: bool = option(True, "expert: a vote of recent similar rows")
    spreading: bool = option(True, "expert: spread rare labels over the unlabelled rows")
    whitened: bool = option(True, "expert: bridge a replacement of features that has no overlap")
    residuals: bool = option(True, "shift answers by recent residuals, overall and by category")
    context: bool = option(True, "shift answers by those given to the latest rows")
    censoring: bool = option(True, "hint: train the experts on what a long wait says about a row")
    overdue: bool = option(True, "hint: count overdue rows among the recent residuals")
    sketch: bool = option(True, "hint: react to labels that come before their features")
    recovery: bool = option(True, "estimate features that were replaced from their successors")

    def build(self, seed: int) -> "Learner":
        from belated.learners.auto.learner import AutoLearner

        return AutoLearner(self, seed)

    def build_for(self, task: str, seed: int) -> "Learner":
        if task != "regression":
            return self.build(seed)
        from belated.learners.auto.amounts.learner import AmountLearner

        return AmountLearner(self, seed)

"""`auto` for a regression."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from belated.core.errors import require
from belated.core.state import stored
from belated.learners.auto import Auto
from belated.learners.auto.amounts import warp
from belated.learners.auto.amounts.prepare import FARTHEST, Amounts, prepare_amounts
from belated.learners.auto.amounts.stacking import AmountStacking, mix_amounts
from belated.learners.auto.learner import EXPERT_NAMES, AutoLearner
from belated.learners.auto.scheduler import Pass
from belated.learners.auto.workspace import AMOUNT_OUTPUTS, LOCATION, NEIGHBOURS

_FEWEST_AMOUNTS, _MOST_AMOUNTS = 64, 2048  # in the sample that the warp is fitted to
_OFTEN = 8  # replans at which the slopes are refitted, and then the interval between those


class AmountLearner(AutoLearner):
    """The three experts that vote for a class have no part in it."""

    least_outputs = AMOUNT_OUTPUTS

    amounts: Amounts = stored("amounts")
    amount_stacking: AmountStacking = stored("amount_stacking")

    def __init__(self, spec: Auto, seed: int) -> None:
        super().__init__(replace(spec, neighbours=False, spreading=False, whitened=False), seed)
        self.amount_stacking.start(sum(getattr(spec, name) for name in EXPERT_NAMES[:NEIGHBOURS]))

    def plan(self, share: int, classes: int) -> dict[str, int]:
        amounts = min(max(share // 1024, _FEWEST_AMOUNTS), _MOST_AMOUNTS)
        return super().plan(share, classes) | {"logit": 1, "amount": amounts}

    def adopt(self, plan: Mapping[str, int]) -> None:
        self.amounts.warp.set_capacity(plan["amount"])
        super().adopt(plan)
        self.amounts.slopes.start(self.experts.trees)

    def verify(self) -> None:
        super().verify()
        require(self.amounts.warp.latest.size >= _FEWEST_AMOUNTS, "sample of amounts")

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        found, mixers = super().stats(labels, now), self.amount_stacking
        weights = mixers.delayed.weights[:-1] + mixers.delayed.weights[-1] * mixers.instant.weights
        by_name = zip(EXPERT_NAMES, weights.tolist(), strict=True)
        return found | {"experts": {name: it for name, it in by_name if name in found["experts"]}}

    def _passes(self) -> tuple[Pass, Pass]:
        shared = self.stacking, self.experts, self.targets.delays.forecast
        last = self.amount_stacking, self.amounts.warp, *shared
        return (prepare_amounts, (self.targets, self.amounts)), (mix_amounts, last)

    def _replan(self) -> None:
        if warp.is_due(self.amounts.warp):
            self._review_warp()
        elif self.amounts.is_atom_new:
            self.amounts.is_atom_new = False
        else:
            super()._replan()
            if self.replans < _OFTEN or self.replans % _OFTEN == 0:
                self.amounts.slopes.refit(self.experts.trees, self.targets.dense)

    def _review_warp(self) -> None:
        """Early on, the stored rows take the new warp. Later it is the amounts that have changed,
        as with a new currency, and the old rows' z are as good as before."""
        its, trees, support = self.amounts.warp, self.experts.trees, self.amount_stacking.support
        version, old, count = its.version, its.shape(), its.count
        its.review()
        if its.count < count:  # the level has jumped
            self.amount_stacking.tail.clear()
        if its.version == version:
            return
        support.lowest, support.highest = its.ends()
        if its.is_settled() and not old.unit / 8 <= its.unit <= 8 * old.unit:
            mixers = self.amount_stacking
            for each in (mixers.instant, mixers.delayed, mixers.calibrator, mixers.scale):
                each.weights[:], each.hessian[:], each.count = each.prior_mean, 0.0, 0
        if not its.is_settled():
            for replay in (trees.replay, self.experts.network.replay):
                z = replay.after[:, LOCATION]
                z[:] = its.shape().warp(old.unwarp(z.astype(float))).clip(-FARTHEST, FARTHEST)
            trees.reset()
            self.amounts.slopes.column[:] = -1
            self.amounts.slopes.refit(trees, self.targets.dense)

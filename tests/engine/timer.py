"""A small learner that answers when: constant hazards, by class and by the sign of one feature."""

import math
from dataclasses import dataclass

from belated.core import steps
from belated.core.arrays import F64
from belated.core.jit.compiled import bind, kernel
from belated.core.learner import Learner
from belated.core.spec import LearnerSpec
from belated.core.state import stored
from belated.core.steps import StepBatch


@dataclass(frozen=True, kw_only=True)
class Timer(LearnerSpec):
    """Exponential durations."""

    name, tasks = "timer", ("classification", "duration")

    def build(self, seed):
        return Hazards()


class Hazards(Learner):
    answers_when = holds_bursts = True

    longest: float = stored("longest")  # age seen, beyond which a quantile is unknown
    horizons: F64 = stored("horizons", "horizon")
    levels: F64 = stored("levels", "level")
    ends: F64 = stored("ends", 2, "output")
    exposure: F64 = stored("exposure", 2)
    group: F64 = stored("group", "row")

    def set_timing(self, timing):
        self.resize(timing.sizes)
        self.horizons[:], self.levels[:] = timing.horizons, timing.levels

    def runner(self, batch):
        return bind(_run, self, batch)


@kernel
def _run(model: Hazards, batch: StepBatch) -> None:
    for i in range(steps.take_unread(batch), batch.count):
        kind, row, age = batch.kind[i], batch.row[i], batch.age[i]
        if steps.needs_answer(kind):
            total = 0.0
            for k in range(batch.start[i], batch.stop[i]):
                total += batch.raw[k]
            group, ends = int(total > 0.0), 0.0
            if kind != steps.QUERY:
                model.group[row] = group
            for c in range(batch.classes):
                ends += model.ends[group, c] + 0.5
            rate = ends / (model.exposure[group] + 1.0)
            age = age if kind == steps.QUERY else 0.0
            for c in range(batch.classes):
                batch.proba[i, c] = (model.ends[group, c] + 0.5) / ends
                for h in range(model.horizons.size):
                    left = max(model.horizons[h] - age, 0.0)
                    batch.within[i, h, c] = batch.proba[i, c] * (1.0 - math.exp(-rate * left))
            for level in range(model.levels.size):
                quantile = age - math.log(1.0 - model.levels[level]) / rate
                batch.quantiles[i, level] = quantile if quantile <= model.longest else math.nan
        elif kind == steps.COMPLETE or kind == steps.RELEASE or kind == steps.DROP:
            if kind == steps.DROP and not math.isnan(batch.target[i]):
                continue
            model.exposure[int(model.group[row])] += batch.importance[i] * age
            model.longest = max(model.longest, age)
            if kind != steps.DROP:
                model.ends[int(model.group[row]), steps.label(batch, i)] += batch.importance[i]

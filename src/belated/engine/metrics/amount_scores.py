"""Keeps each row's answers in a regression."""

from collections.abc import Callable, Mapping

from belated.core import steps
from belated.core.arrays import F64, I64
from belated.core.jit.compiled import bind, kernel
from belated.core.learner import Timing
from belated.core.state import stored
from belated.core.steps import StepBatch
from belated.engine.health.monitor import Monitor, watch
from belated.engine.inputs.inbox import Inbox
from belated.engine.scorer import Scorer


class AmountScores(Scorer):
    outputs_name = None

    latest: F64 = stored("latest", "row")
    latest_quantiles: F64 = stored("latest_quantiles", "row", "level")

    def __init__(self, timing: Timing) -> None:
        super().__init__()
        self.resize(timing.sizes)

    def runner(self, batch: StepBatch, inbox: Inbox, monitor: Monitor) -> Callable[[], bool]:
        return bind(_run, self, batch, inbox, monitor)

    def plan(self, share: int, outputs: int) -> dict[str, int] | None:
        return {"level": self.sizes["level"], "horizon": 0}

    def adopt(self, plan: Mapping[str, int]) -> None:
        pass

    def verify_rows(self, rows: I64, ordinals: I64, targets: F64, outputs: int) -> None:
        pass


@kernel
def _run(scores: AmountScores, batch: StepBatch, events: Inbox, monitor: Monitor) -> bool:
    for i in range(batch.count):
        kind, row, line = batch.kind[i], batch.row[i], batch.answer[i]
        if kind == steps.WAIT:
            continue
        if kind == steps.REPEAT or steps.needs_answer(kind):
            is_new = kind != steps.REPEAT
            quantiles = batch.quantiles[i] if is_new else scores.latest_quantiles[row]
            value = batch.proba[i, 0] if is_new else scores.latest[row]
            events.answers[line, 0], events.known[line] = value, 1
            for level in range(quantiles.size):
                events.quantiles[line, level] = quantiles[level]
            if steps.is_observation(kind):
                scores.latest[row] = value
                for level in range(quantiles.size):
                    scores.latest_quantiles[row, level] = quantiles[level]
        watch(monitor, batch, i)
    batch.count = batch.read = batch.cells = batch.recycles = 0
    return monitor.findings.has_news

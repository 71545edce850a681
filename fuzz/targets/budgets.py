"""Costs, review budgets, horizons and quantiles: in range, and the same from their own text."""

import math

from belated.core.units import parse_duration
from belated.engine.inputs.questions import parse_horizons, parse_levels
from belated.engine.metrics.thresholds import ReviewBudget
from belated.evaluate.decisions.options import Cost
from fuzz.tables import pick

SEEDS = [b"\0missed=amount,false-alarm=5", b"\0false_alarm = 1e3, missed = a b", b"\1 0.5%"]
SEEDS += [b"\x01200/d", b"\x0150 / 8h", b"\x021h,7d,30", b"\x030.1,.5,9e-1"]
SEEDS += [b"\0missed=\x1d-0,false-alarm=5"]
WORDS = [b"e308", b"e-324", b"inf", b"nan", b"-0", b"1_0", b"ms", b"week", b"\xd9\xa1", b"9" * 19]


def _cost(text: str) -> None:
    cost = Cost.parse(text)
    assert all(it if isinstance(it, str) else 0 <= it < math.inf for it in cost)
    assert Cost.parse(f"missed={cost.missed},false-alarm={cost.false_alarm}") == cost
    assert Cost.parse(cost._asdict()) == cost


def _budget(text: str) -> None:
    budget = ReviewBudget.parse(text, "budget")
    assert 0 < budget.amount < (math.inf if budget.period else 1)
    assert budget.period is None or 0 < budget.period.amount < math.inf
    assert ReviewBudget.parse(budget.text, "budget") == budget


def _horizons(text: str) -> None:
    horizons = parse_horizons(text.split(","), "within")
    assert all(0 < parse_duration(it, "within").amount < math.inf for it in horizons)
    assert len({*map(str, horizons)}) == len(horizons)  # each names a column
    assert parse_horizons(horizons, "within") == horizons


def _levels(text: str) -> None:
    levels = parse_levels(text.split(","), "quantiles")
    assert all(0 < it < 1 for it in levels)
    assert parse_levels([*map(str, levels)], "quantiles") == levels


def check(data: bytes) -> None:
    parse, text = pick([_cost, _budget, _horizons, _levels], data)
    parse(text.decode(errors="surrogateescape"))  # as the command line gives it

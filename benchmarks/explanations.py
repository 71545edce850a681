"""How often `explain` ranks known causes first, and what it costs beside `predict`.

python -m benchmarks.explanations [--rows N] [--seeds N]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import belated

Row = dict[str, Any]


class Cause(NamedTuple):
    columns: set[str]
    log_odds: pl.Expr
    acts: pl.Expr  # in the rows that are explained


_A, _B = pl.col("a"), pl.col("b")
_BOTH, _RISKY = (_A > 0.7) & (_B > 0.7), pl.col("shop") == "s3"
CAUSES = {
    "linear": Cause({"a"}, 2 * _A - 2, _A > 1),
    "threshold": Cause({"a"}, 5 * (_A > 1.2) - 3, _A > 1.3),
    "interaction": Cause({"a", "b"}, 6 * _BOTH - 3.5, (_A > 0.9) & (_B > 0.9)),
    "category": Cause({"shop"}, 4 * _RISKY - 3, _RISKY),
    "terminal": Cause({"terminal: fraud reported lately"}, 7 * pl.col("hit") - 5, pl.col("known")),
}


def stream(cause: str, width: int, rows: int, seed: int) -> pl.DataFrame:
    """`width` features. Every 100 rows another terminal is compromised, for 1,500 rows."""
    rng, now = np.random.default_rng(seed), np.arange(rows)
    terminal = rng.integers(200, size=rows)
    began = rng.permutation(200)[terminal] * 100
    age = (now - began) % 20_000
    names = ["a", "b", *(f"n{at}" for at in range(width - 4))]
    frame = pl.DataFrame(rng.normal(size=(rows, len(names))), names).with_columns(
        id=now,
        shop=pl.Series([f"s{it}" for it in rng.integers(6, size=rows)]),
        terminal=pl.Series([f"t{it}" for it in terminal]),
        hit=age < 1500,
        known=(age > 700) & (age < 1500),
    )
    is_fraud = CAUSES[cause].log_odds > pl.Series(rng.logistic(size=rows))
    label = pl.when(is_fraud).then(pl.lit("fraud")).otherwise(pl.lit("ok"))
    return frame.with_columns(label=label, acts=CAUSES[cause].acts).drop("hit", "known")


def share_found(cause: str, width: int, rows: int, seed: int, learner: str = "auto") -> float:
    """Of the last tenth's rows in which the cause acts, those whose first reasons are it."""
    frame, columns, found = stream(cause, width, rows, seed), CAUSES[cause].columns, []
    start = rows - rows // 10
    early, entities = frame[:start].drop("acts", "id"), ["terminal"] * (cause == "terminal")
    with warnings.catch_warnings(action="ignore", category=belated.InputWarning):
        model = belated.replay(early, learner=learner, entities=entities, delay=16).models[learner]
    for row in frame[start:].iter_rows(named=True):
        id, label, acts = f"late {row.pop('id')}", row.pop("label"), row.pop("acts")
        if acts:
            reasons = model.explain(row, len(columns))
            found.append({name for name, change in reasons if change > 0} == columns)
        model.observe(id, row)
        model.label(id, label)
    return float(np.mean(found))


def microseconds(learner: str, width: int, entities: list[str]) -> list[float]:
    """Medians: of `predict`, of `explain` straight after an event, and of a further one."""
    model, times = belated.Model(learner, entities=entities), []

    def timed(call: Callable[[Row], object], row: Row) -> float:
        began = time.perf_counter()
        call(row)
        return 1e6 * (time.perf_counter() - began)

    for row in stream("linear", width, 4300, 0).drop("acts").iter_rows(named=True):
        id, label = row.pop("id"), row.pop("label")
        model.observe(id, row)
        model.label(id, label)
        if id >= 4000:
            times.append([timed(it, row) for it in (model.predict, model.explain, model.explain)])
    return [*np.median(times, 0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    print("| Cause | 8 columns | 200 columns |\n|---|--:|--:|")
    for cause in CAUSES if asked.seeds else ():
        shares = (
            np.mean([share_found(cause, width, asked.rows, seed) for seed in range(asked.seeds)])
            for width in (8, 200)
        )
        print(f"| {cause} |", " | ".join(f"{it:.0%}" for it in shares), "|", flush=True)
    print(
        "\n| Learner | Row | `predict` | `explain` after an event | Again |\n|---|---|--:|--:|--:|"
    )
    for learner in ("auto", "dogd"):
        for width, entities in ((8, []), (8, ["terminal"]), (200, [])):
            plain, *others = microseconds(learner, width, entities)
            costs = " | ".join(f"{it:.0f} µs ({it / plain:.0f} times)" for it in others)
            row = f"{width} columns" + ", an entity" * len(entities)
            print(f"| `{learner}` | {row} | {plain:.0f} µs | {costs} |")


if __name__ == "__main__":
    main()

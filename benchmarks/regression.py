"""`auto` with task="regression": against its peers on real logs, and on streams with a known truth.

python -m benchmarks.regression [LOG_FOLDER] [--seeds N]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl
import vowpalwabbit
from river import base, compose, forest, linear_model, optim, preprocessing

import belated
from benchmarks import amount_streams
from benchmarks.amount_streams import DRIFTS, LATE, LEVELS, Floats, coverage, pinball
from benchmarks.peers import filled, one_hot, present, vw_features
from benchmarks.streams import TIMES, Stream

LOGS: dict[str, dict[str, Any]] = {
    "retail_spend": {"entities": ["customer"], "text": ["top_description"]},
    "victoria_load": {},
    "sip_effort": {"entities": ["raised_by", "assignee", "project"], "text": ["summary"]},
}
_ASKED: dict[str, Any] = {"task": "regression", "label": "target", "quantiles": LEVELS, **TIMES}


def follow(
    stream: Stream,
    amounts: Floats,
    learn: Callable[[int, float], object],
    predict: Callable[[int], float],
) -> Floats:
    answers = []
    for row, arrived in stream.arrivals():
        for earlier in arrived:
            learn(earlier, float(amounts[earlier]))
        answers.append(predict(row))
    return np.array(answers)


class Wabbit(base.Regressor):
    def __init__(self) -> None:
        self._vw = vowpalwabbit.Workspace("--quiet")

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self._vw.learn(f"{y} | {x['line']}")

    def predict_one(self, x: dict[Any, Any]) -> Any:
        return self._vw.predict(f"| {x['line']}")


def peers(frame: pl.DataFrame) -> dict[str, Floats]:
    """They get no lists and no free text. The linear models have their targets scaled too."""
    amounts = frame["target"].to_numpy()
    has_label = pl.when(pl.col("target").is_not_null()).then(0)
    stream = Stream("", frame.with_columns(label=has_label).drop("target", pl.selectors.list()))
    texts = stream.features.select(pl.col(pl.String)).columns

    def river(model: Any, rows: list[dict[str, Any]]) -> Floats:
        return follow(
            stream,
            amounts,
            lambda at, amount: model.learn_one(rows[at], amount),
            lambda at: model.predict_one(rows[at]),
        )

    numbers = pl.selectors.numeric()
    scaler = (
        compose.Select(*stream.features.select(numbers).columns) | preprocessing.StandardScaler()
    )
    linear = preprocessing.TargetStandardScaler(linear_model.LinearRegression(optim.SGD(0.002)))
    inputs = scaler + compose.Discard(*stream.features.select(numbers).columns)
    # The forest's linear leaves take no categories.
    trees = forest.ARFRegressor(nominal_attributes=texts, leaf_prediction="mean", seed=0)
    vw = preprocessing.TargetStandardScaler(Wabbit())
    return {
        "River, linear": river(inputs | linear, one_hot(stream.features)),
        "River, forest": river(trees, present(filled(stream.features))),
        "VW": river(vw, [{"line": line} for line in vw_features(stream)]),
    }


def seconds(frame: pl.DataFrame, **settings: Any) -> float:
    began = time.perf_counter()
    belated.replay(frame, **settings)
    return time.perf_counter() - began


def on_logs(folder: Path, with_peers: bool) -> None:
    print("| Log | Pinball | Coverage | Speed over classes' | RMSE | Peers' RMSE |")
    for name, named in LOGS.items():
        frame = pl.read_parquet(folder / f"{name}.parquet").sort("event_time", maintain_order=True)
        lines = belated.replay(frame, **_ASKED, **named).predictions.sort("row")
        amounts = frame["target"].to_numpy()
        rows = (np.arange(frame.height) >= frame.height // 10) & ~np.isnan(amounts)
        quantiles = lines.select(pl.selectors.starts_with("q_")).fill_null(0).to_numpy()[rows]
        means = {"auto": lines["value"].fill_null(0).to_numpy()}
        means |= peers(frame.drop(named.get("text", []))) if with_peers else {}
        errors = {it: np.sqrt(np.mean((its - amounts)[rows] ** 2)) for it, its in means.items()}
        halves = frame.with_columns(label=pl.col("target") > pl.col("target").median()).drop(
            "target"
        )
        speeds = [
            seconds(halves, **TIMES, **named) / seconds(frame, **_ASKED, **named) for _ in range(5)
        ]
        cells = [
            f"{pinball(quantiles, amounts[rows]):.4g}",
            f"{coverage(quantiles, amounts[rows]):.3f}",
            f"{median(speeds):.2f}",
            *(f"{it} {error:.4g}" for it, error in errors.items()),
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def spread(values: list[float]) -> str:
    return f"{median(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def on_seeded_streams(seeds: range) -> None:
    print("| Drift | Coverage of the 80% interval, after the first tenth |")
    for kind in DRIFTS:
        streams = [amount_streams.drifting(kind, seed) for seed in seeds]
        held = [coverage(it.replay()[1][3000:], it.amount[3000:]) for it in streams]
        print(f"| {kind} | {spread(held)} |", flush=True)
    print("| Delay | Mean over the truth in the fourth delay: `auto` | `dogd` | Amounts so far |")
    for kind in LATE:
        streams, rows = [amount_streams.late(kind, seed) for seed in seeds], slice(12_000, None)
        cells = (
            spread(
                [it.replay(learner=name)[0][rows].mean() / it.mean[rows].mean() for it in streams]
            )
            for name in ("auto", "dogd")
        )
        so_far = spread([it.mean_so_far(rows.start) / it.amount.mean() for it in streams])
        print(f"| {kind} |", " | ".join(cells), f"| {so_far} |", flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    if arguments.logs:
        on_logs(arguments.logs, not arguments.no_peers)
    if arguments.seeds:
        on_seeded_streams(range(arguments.seeds))


if __name__ == "__main__":
    main()

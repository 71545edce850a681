"""What people run today, each with one setting for all streams, under the stream's delays."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import polars as pl
import vowpalwabbit
from numpy.typing import NDArray
from river import forest, linear_model, optim, preprocessing, tree

from benchmarks.streams import Stream

Proba = NDArray[np.float64]
Row = dict[str, Any]

_REFITS, _NEWEST = 40, 50_000


def present(features: pl.DataFrame) -> list[Row]:
    return [{k: v for k, v in row.items() if v is not None} for row in features.to_dicts()]


def one_hot(features: pl.DataFrame) -> list[Row]:
    texts = features.select(pl.col(pl.String)).columns
    rows = present(features)
    for row in rows:
        for name in texts:
            if name in row:
                row[f"{name}={row.pop(name)}"] = 1.0
    return rows


def linear_pipeline(classes: int) -> Any:
    head = linear_model.LogisticRegression if classes == 2 else linear_model.SoftmaxRegression
    return preprocessing.StandardScaler() | head(optim.SGD(0.01))


def run_river(model: Any, rows: list[Row], stream: Stream) -> Proba:
    labels, answers = stream.labels.tolist(), []
    for row, arrived in stream.arrivals():
        for earlier in arrived:
            model.learn_one(rows[earlier], labels[earlier])
        answers.append(model.predict_proba_one(rows[row]))
    return np.column_stack([[p.get(c, 0.0) for p in answers] for c in range(stream.classes)])


def river_linear(stream: Stream) -> Proba:
    return run_river(linear_pipeline(stream.classes), one_hot(stream.features), stream)


def river_tree(stream: Stream) -> Proba:
    texts = stream.features.select(pl.col(pl.String)).columns
    model = tree.HoeffdingAdaptiveTreeClassifier(nominal_attributes=texts, seed=0)
    return run_river(model, present(stream.features), stream)


def filled(features: pl.DataFrame) -> pl.DataFrame:
    """The forest cannot take missing values, so the last known ones stand in."""
    features = features.with_columns(pl.col(pl.String).fill_null("missing"))
    return features.fill_null(strategy="forward").fill_null(0)


def river_forest(stream: Stream) -> Proba:
    texts = stream.features.select(pl.col(pl.String)).columns
    model = forest.ARFClassifier(nominal_attributes=texts, seed=0)
    return run_river(model, present(filled(stream.features)), stream)


def vowpal_wabbit(stream: Stream) -> Proba:
    is_binary = stream.classes == 2
    output = "--link logistic" if is_binary else f"--oaa {stream.classes} --probabilities"
    model = vowpalwabbit.Workspace(f"--quiet --loss_function logistic {output}")
    targets = (2 * stream.labels - 1 if is_binary else stream.labels + 1).tolist()
    lines = vw_features(stream)
    answers = []
    for row, arrived in stream.arrivals():
        for earlier in arrived:
            model.learn(f"{targets[earlier]} | {lines[earlier]}")
        answers.append(model.predict(f"| {lines[row]}"))
    return _both_classes(np.array(answers))


def vw_features(stream: Stream) -> list[str]:
    numbers: dict[str, int] = {}  # VW's text format cannot take every name
    return [
        " ".join(f"n{numbers.setdefault(k, len(numbers))}:{float(v)}" for k, v in row.items())
        for row in one_hot(stream.features)
    ]


def write_vw_examples(stream: Stream, path: Path) -> None:
    """Of two classes. Each row has its label beside it, since VW's driver knows no delays."""
    targets = ({-1: "", 0: "-1", 1: "1"}[label] for label in stream.labels.tolist())
    lines = zip(targets, vw_features(stream), strict=True)
    path.write_text("".join(f"{target} | {features}\n" for target, features in lines))


def native_vw(examples: Path, answers: Path | None) -> None:
    """One pass of VW's own driver over a file, with no Python in the loop."""
    flags = ["--quiet", "--loss_function", "logistic", "--link", "logistic", "-d", str(examples)]
    vowpalwabbit.Workspace(arg_list=flags + (["-p", str(answers)] if answers else [])).finish()


def lightgbm_refit(stream: Stream) -> Proba:
    """Refitted at even intervals on the newest labels that have come."""
    texts = [j for j, kind in enumerate(stream.features.dtypes) if kind == pl.String]
    x = stream.features.with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy()
    settings = {"learning_rate": 0.05, "lambda_l2": 10, "num_threads": 1, "verbose": -1}
    if stream.classes == 2:
        settings |= {"objective": "binary"}
    else:
        settings |= {"objective": "multiclass", "num_class": stream.classes}
    proba = np.zeros((len(x), stream.classes))
    for part in range(1, _REFITS):
        rows = slice(len(x) * part // _REFITS, len(x) * (part + 1) // _REFITS)
        known = np.flatnonzero(stream.usable_from <= rows.start)[-_NEWEST:]
        if len(set(stream.labels[known])) > 1:
            data = lightgbm.Dataset(x[known], stream.labels[known], categorical_feature=texts)
            model = lightgbm.train(settings, data, num_boost_round=100)
            proba[rows] = _both_classes(np.asarray(model.predict(x[rows], num_threads=1)))
    return proba


def _both_classes(proba: Proba) -> Proba:
    return np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba


STREAMING: dict[str, Callable[[Stream], Proba]] = {
    "river-linear": river_linear,
    "river-tree": river_tree,
    "river-forest": river_forest,
    "vw": vowpal_wabbit,
}
PEERS = STREAMING | {"lightgbm-refit": lightgbm_refit}

"""Each task's table of scores, and the words that say what they describe."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from belated.cli.terminal import inert, print_table, write
from belated.core.errors import shown

_Metrics = Mapping[str, Mapping[str, Any]]  # by learner, as in `ReplayResult.metrics`

_OF_DURATIONS = {"brier": "Brier", "concordance": "concordance", "calibration_error": "calib error"}
_OF_CLASSES = {
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "brier": "Brier",
    "auc": "AUC",
    "average_precision": "avg prec",
}
_OF_AMOUNTS = {
    "mae": "MAE",
    "rmse": "RMSE",
    "pinball": "pinball",
    "coverage": "coverage",
    "width": "width",
    "predicted": "mean",
}
_BASELINES = {
    "majority": "(majority class)",
    "last_label": "(last label)",
    "running_mean": "(running mean)",
    "last_value": "(last value)",
    "kaplan_meier": "(Kaplan-Meier)",
}
_WHEN = {
    "within": (
        "within",
        {
            "brier": "Brier",
            "baseline_brier": "baseline",
            "predicted": "predicted",
            "observed": "observed",
        },
    ),
    "quantiles": ("quantile", {"coverage": "ended by it", "unknown": "unknown"}),
}
_EPOCH_SECONDS = (1e8, 4.2e9)  # times that are dates from 1973 to 2103


def print_scores(metrics: _Metrics) -> None:
    task = next(iter(metrics.values()))["stats"]["task"]
    for line in _TASKS[task](metrics):
        write(f"\n{inert(line)}\n")


def _of_classes(metrics: _Metrics) -> list[str]:
    _print_main(metrics, _OF_CLASSES, _score)
    _print_when(metrics, "\nPredicted and observed are the share of rows reported as any class.\n")
    return _reach_in_words(metrics)


def _of_amounts(metrics: _Metrics) -> list[str]:
    _print_main(metrics, _OF_AMOUNTS, _amount)
    _print_amounts(metrics)
    return _reach_in_words(metrics)


def _of_durations(metrics: _Metrics) -> list[str]:
    _print_main(metrics, _OF_DURATIONS, _score)
    _print_when(metrics)
    return _when_in_words(next(iter(metrics.values())))


# Each prints its tables, and gives the lines that follow them.
_TASKS = {"classification": _of_classes, "regression": _of_amounts, "duration": _of_durations}


def _print_main(
    metrics: _Metrics, titles: Mapping[str, str], as_text: Callable[[float | None], str]
) -> None:
    baselines = next(iter(metrics.values()))["baselines"]
    scores = dict(metrics) | {_BASELINES[name]: its for name, its in baselines.items()}
    writers = {key: _score if key == "coverage" else as_text for key in titles}
    print_table(
        ["learner", *titles.values()],
        ([name, *(writers[key](its.get(key)) for key in titles)] for name, its in scores.items()),
    )


def _print_when(metrics: _Metrics, footnote: str = "") -> None:
    for part, (title, columns) in _WHEN.items():
        lines = [
            [
                key if len(metrics) == 1 else f"{key}, {name}",
                f"{figures['mature']:,}",
                *(_score(_total(figures[column])) for column in columns),
            ]
            for name, its in metrics.items()
            for key, figures in its.get(part, {}).items()
        ]
        if lines:
            write("\n")
            print_table([title, "mature", *columns.values()], lines)
            write(footnote)


def _print_amounts(metrics: _Metrics) -> None:
    first = next(iter(metrics.values()))
    words = [] if first["mae"] is None else [f"The true mean is {_amount(first['observed'])}."]
    if nominal := max(its["nominal_coverage"] or 0 for its in metrics.values()):
        words.append(f"Coverage and width are of the {100 * nominal:.6g}% interval.")
    if plain := [name for name, its in metrics.items() if not its["levels"]]:
        words.append(f"No quantiles from {', '.join(plain)}.")
    write(f"\n{inert(' '.join(words))}\n" if words else "")
    lines = [
        [
            level if len(metrics) == 1 else f"{level}, {name}",
            _score(figures["below"]),
            _score(figures["coverage"]),
            _amount(figures["pinball"]),
        ]
        for name, its in metrics.items()
        for level, figures in its["levels"].items()
    ]
    if lines:
        write("\n")
        print_table(["quantile", "below it", "at or below", "pinball"], lines)


def _total(figure: float | dict[str, float] | None) -> float | None:
    """With classes, the chance of any of them."""
    return sum(figure.values()) if isinstance(figure, dict) else figure


def _when_in_words(metrics: Mapping[str, Any]) -> list[str]:
    lines = [
        f"No figures for {horizon}: at the latest end, no row had been watched for that long."
        for horizon, figures in metrics["within"].items()
        if figures["brier"] is None
    ]
    if not metrics["stats"]["completed"]:
        lines = ["No figures: no row has ended."]
    if not metrics["within"]:
        lines.append("For Brier scores and calibration, name horizons with --within.")
    if metrics["sampled"] < metrics["scored"]:
        lines.append(f"The figures are those of a sample of {metrics['sampled']:,} rows.")
    return lines


def _reach_in_words(metrics: _Metrics) -> list[str]:
    """Which rows the figures describe, unless that is all the scored ones."""
    first = next(iter(metrics.values()))
    if first.get("only_class") is not None:
        return [
            f"No figures: every label is {shown(first['only_class'])}, so any answer would look "
            "perfect. If one class stays silent, name it with --default-label and set --timeout."
        ]
    if first["mature"] == first["scored"]:
        return []
    line = "No figures: no row is mature yet."
    if first["mature"]:
        until = time_in_words(first["mature_until"], first["stats"]["time_kind"])
        line = f"The figures are those of the mature rows, up to {until}."
    slower = "labels of a slower class" if first["stats"]["classes"] else "amounts that come late"
    lines = [f"{line} Newer rows still lack the {slower}."]
    if estimates := [
        f"{_score(its['estimate']['log_loss'])} for {name} on {its['estimate']['rows']:,} rows"
        for name, its in metrics.items()
        if its.get("estimate")
    ]:
        lines.append(f"Estimate only, of the newer rows' log loss: {'; '.join(estimates)}.")
    return lines


def time_in_words(time: float, kind: str) -> str:
    if kind == "number" and _EPOCH_SECONDS[0] <= time < _EPOCH_SECONDS[1]:
        kind = "aware"
    if kind in ("naive", "aware") and abs(time) < 6e10:  # within the calendar
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(time))
        return f"{moment}{' UTC' if kind == 'aware' else ''}"
    return f"row {time:,.0f}" if kind == "rows" else f"time {time:.13g}"


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _amount(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"

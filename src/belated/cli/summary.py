"""The tables of scores and counts that several commands end with."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from belated.cli.terminal import inert, print_table, write
from belated.core.errors import shown
from belated.core.units import format_size

if TYPE_CHECKING:
    from belated.evaluate.result import ReplayResult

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
_SCORES = {"classification": _OF_CLASSES, "regression": _OF_AMOUNTS, "duration": _OF_DURATIONS}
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
_SETTINGS = ("clock", "timeout", "default_label", "memory", "seed")
_SHOWN_AT_ZERO = ("scored", "mature", "completed", "pending")
_TITLES = {"features": "features and categories", "pending_features": "of which lack features"}
_EPOCH_SECONDS = (1e8, 4.2e9)  # times that are dates from 1973 to 2103
_NAMED = 3  # features in a line


def print_replay(result: "ReplayResult") -> None:
    print_summary(result.metrics)
    if counts := {key: n for key, n in result.input.items() if type(n) is int and n}:
        write("\n")
        lines = ([key.replace("_", " "), f"{n:,}"] for key, n in counts.items())
        print_table(["in the input", "count"], lines)
    if result.decisions:
        _print_decisions(result.decisions)
    print_health(result.health, result.metrics)


def _print_decisions(decisions: Mapping[str, Any]) -> None:
    from belated.evaluate.report.page import QUESTIONS
    from belated.evaluate.report.questions.decisions import decision_sections
    from belated.evaluate.report.section import Cell, Table
    from belated.evaluate.report.wording import NAME_END, NAME_START

    def plain(cell: str | Cell) -> str:
        text = cell if isinstance(cell, str) else cell.text + f" ({cell.below})" * bool(cell.below)
        return text.replace(NAME_START, "").replace(NAME_END, "")

    for name, section in decision_sections(decisions).items():
        write(f"\n{QUESTIONS[name][1]} {inert(plain(section.answer))}\n")
        for table in (part for part in section.body if isinstance(part, Table)):
            write("\n")
            print_table([*map(plain, table.header)], ([*map(plain, it)] for it in table.lines))
        for line in filter(None, [*section.cautions, section.method]):
            write(f"\n{inert(plain(line))}\n")


def print_health(
    episodes: Sequence[Mapping[str, Any]], metrics: Mapping[str, Mapping[str, Any]]
) -> None:
    """Findings as in `stats()["health"]`, or as in `ReplayResult.health`."""
    kind = next(iter(metrics.values()))["stats"]["time_kind"]
    for one in episodes:
        names, until = one.get("learners", metrics), one.get("until")
        whose = f" for {', '.join(names)}" if len(names) < len(metrics) else ""
        if until is None:
            text = f"still holds. {one['message']}"
        else:
            text = f"from {_time(one['since'], kind)} until {_time(until, kind)}."
        write("\n" + inert(f"{one['code']}{whose}: {text}") + "\n")


def print_summary(metrics: Mapping[str, Mapping[str, Any]]) -> None:
    """`metrics` is shaped like `ReplayResult.metrics`."""
    first = next(iter(metrics.values()))
    task, scores = first["stats"]["task"], dict(metrics)
    scores |= {_BASELINES[name]: its for name, its in first["baselines"].items()}
    keys, has_amounts = _SCORES[task], task == "regression"
    writers = {key: _amount if has_amounts and key != "coverage" else _score for key in keys}
    print_table(
        ["learner", *keys.values()],
        ([name, *(writers[key](its.get(key)) for key in keys)] for name, its in scores.items()),
    )
    _print_when(metrics)
    if has_amounts:
        _print_amounts(metrics)
    for line in _when_in_words(first) if task == "duration" else _reach_in_words(metrics):
        write(f"\n{inert(line)}\n")
    if sampled := [name for name, its in metrics.items() if _is_sampled(its["stats"])]:
        write(
            f"\nThe pending rows of {inert(', '.join(sampled))} did not all fit in memory. The "
            "figures are estimates from a weighted sample, whose rows are those counted below as "
            "pending, completed and scored.\n"
        )
    write("\n")
    counts = [_counts(its) for its in metrics.values()]
    print_table(
        ["count", *metrics],
        (
            [_TITLES.get(key, key.replace("_", " ")), *(_count(key, its[key]) for its in counts)]
            for key in counts[0]
            if key in _SHOWN_AT_ZERO or any(its[key] for its in counts)
        ),
    )
    watched = (its["stats"]["feature_changes"] for its in metrics.values())
    if changes := next(filter(None, watched), None):
        write("".join(f"\n{inert(_change_in_words(change))}" for change in changes) + "\n")


def _is_sampled(stats: Mapping[str, Any]) -> bool:
    """A model of an earlier release may have evicted rows without it."""
    return bool(stats["unsampled"] or stats["kept_share"] < 1)


def _print_when(metrics: Mapping[str, Mapping[str, Any]]) -> None:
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
            if next(iter(metrics.values()))["stats"]["task"] == "classification":
                write("\nPredicted and observed are the share of rows reported as any class.\n")


def _print_amounts(metrics: Mapping[str, Mapping[str, Any]]) -> None:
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


def _reach_in_words(metrics: Mapping[str, Mapping[str, Any]]) -> list[str]:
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
        until = _time(first["mature_until"], first["stats"]["time_kind"])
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


def _time(time: float, kind: str) -> str:
    if kind == "number" and _EPOCH_SECONDS[0] <= time < _EPOCH_SECONDS[1]:
        kind = "aware"
    if kind in ("naive", "aware") and abs(time) < 6e10:  # within the calendar
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(time))
        return f"{moment}{' UTC' if kind == 'aware' else ''}"
    return f"row {time:,.0f}" if kind == "rows" else f"time {time:.13g}"


def _change_in_words(change: Mapping[str, Any]) -> str:
    parts = []
    for verb in ("came", "went"):
        if names := change[verb]:
            more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
            parts.append(
                f"{', '.join(names[:_NAMED])}{more} {verb} at row {change[f'{verb}_at']:,}"
            )
    if shares := change["recovered"].values():
        parts.append(f"{sum(shares) / len(shares):.0%} of the lost variance is recovered")
    return f"Features changed: {'; '.join(parts)}."


def _counts(metrics: Mapping[str, Any]) -> dict[str, int]:
    stats = metrics["stats"]
    counts = {key: n for key, n in stats.items() if type(n) is int and key not in _SETTINGS}
    del counts["pending_labels"]  # the rest of those pending
    counts["memory_for_all"] *= counts["memory_for_all"] > stats["memory"]
    return counts | {
        key: metrics[key] for key in ("scored", "mature", "unanswered") if key in metrics
    }


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _amount(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _count(key: str, value: int) -> str:
    if key == "memory_for_all" and not value:
        return "-"
    return format_size(value) if key in ("bytes", "memory_for_all") else f"{value:,}"

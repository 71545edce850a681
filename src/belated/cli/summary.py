"""What several commands end with: scores, counts, decisions and health."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from belated.cli.scores import print_scores, time_in_words
from belated.cli.terminal import inert, print_table, write
from belated.core.units import format_size

if TYPE_CHECKING:
    from belated.evaluate.result import ReplayResult

_SETTINGS = ("clock", "timeout", "default_label", "memory", "seed")
_SHOWN_AT_ZERO = ("scored", "mature", "completed", "pending")
_TITLES = {"features": "features and categories", "pending_features": "of which lack features"}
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
            text = f"from {time_in_words(one['since'], kind)} until {time_in_words(until, kind)}."
        write("\n" + inert(f"{one['code']}{whose}: {text}") + "\n")


def print_summary(metrics: Mapping[str, Mapping[str, Any]]) -> None:
    """`metrics` is shaped like `ReplayResult.metrics`."""
    print_scores(metrics)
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


def _count(key: str, value: int) -> str:
    if key == "memory_for_all" and not value:
        return "-"
    return format_size(value) if key in ("bytes", "memory_for_all") else f"{value:,}"

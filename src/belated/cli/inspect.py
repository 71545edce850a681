"""`belated inspect`"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from belated.cli import flags
from belated.cli.saved import read_saved
from belated.cli.summary import print_health, print_summary
from belated.cli.terminal import inert, print_json, print_table, write
from belated.core.errors import shown
from belated.core.units import format_size

if TYPE_CHECKING:
    from belated.engine.explain.explainer import Importance

_SHOWN_FEATURES, _SHOWN_REASONS = 50, 15


def inspect(
    model: flags.SavedModel,
    as_json: flags.Json = False,
) -> None:
    """Show a saved model's settings, scores and counts, and which features matter to it."""
    from belated.engine.explain.api import importance
    from belated.engine.model import engine_of

    engine = engine_of(read_saved(model))
    stats = engine.stats()
    if as_json:
        print_json(stats)
        return
    print_table(["setting", "value"], _settings(stats).items(), prose=True)
    write("\n")
    if stats["schema"]:
        schema = stats["schema"] | ({} if stats["task"] == "classification" else {"labels": None})
        print_table(["input", "read as"], _schema(schema), prose=True)
        write("\n")
    if found := importance(engine):
        _print_importance(found)
    metrics = {stats["learner"]: {**stats["metrics"], "stats": stats}}
    print_summary(metrics)
    print_health(stats["health"], metrics)


def _print_importance(found: "Importance") -> None:
    columns = {"mean contribution": found.sizes, "in the highest 1%": found.highest}
    columns = {title: sizes for title, sizes in columns.items() if sizes}
    names = {name: None for its in columns.values() for name in [*its][:_SHOWN_REASONS]}
    lines = (
        [name, *(f"{its[name].mean():.4g}" if name in its else "-" for its in columns.values())]
        for name in names
    )
    print_table(["feature", *columns], lines)
    write(inert(f"In size, to {found.unit}, over {found.rows:,} rows that it holds.") + "\n\n")


def _settings(stats: dict[str, Any]) -> dict[str, str]:
    default = "none" if stats["default_label"] is None else shown(stats["default_label"])
    clock, timeout = _clock_and_timeout(stats)
    return {
        "learner": stats["learner"],
        **_questions(stats),
        "memory": format_size(stats["memory"]),
        **_room(stats),
        "clock": "not started" if clock is None else str(clock),
        "timeout": "none" if timeout is None else str(timeout),
        **({"default label": default} if stats["task"] != "duration" else {}),
    } | dict(_flat(stats["learner_stats"]))


def _room(stats: dict[str, Any]) -> dict[str, str]:
    lines = {}
    if spill := stats["spill"]:
        sizes = f"{format_size(spill['bytes'])} of {format_size(spill['limit'])}"
        lines["on disk"] = f"{spill['pending']:,} pending rows, {sizes}"
    if stats["kept_share"] < 1:
        lines["pending rows kept"] = f"{stats['kept_share']:.1%}"
    if stats["memory_for_all"] > stats["memory"]:
        lines["memory for all"] = format_size(stats["memory_for_all"])
    return lines


def _questions(stats: dict[str, Any]) -> dict[str, str]:
    asked = {name: ", ".join(map(str, stats[name])) for name in ("within", "quantiles", "entities")}
    asked["offset"] = stats["offset"]
    if stats["metrics"].get("levels") == {}:
        asked["quantiles"] = "none from this learner"
    head = {"task": stats["task"]}
    if stats["task"] == "classification":
        head = {"classes": shown(stats["classes"], 400) + ", declared" * stats["classes_declared"]}
    return head | {name: text for name, text in asked.items() if text}


def _schema(schema: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if ids := schema["ids"]:
        zeros = f", with leading zeros to {ids['width']} digits" if ids["width"] else ""
        yield "ids", f'"7" is 7, and a UUID has any case{zeros}'
    if labels := schema["labels"]:
        missing = f", missing {shown(labels['missing'])}" if labels["missing"] else ""
        yield "labels", ("exactly as written" if labels["exact"] else "in any spelling") + missing
    features = [*schema["features"].items()]
    for name, rule in features[:_SHOWN_FEATURES]:
        details = (
            "NA is a category" if part == "na_is_category" else f"{part} {shown(value)}"
            for part, value in rule.items()
            if part != "type"
        )
        yield f"feature {shown(name)}", ", ".join([rule["type"], *details])
    if more := features[_SHOWN_FEATURES:]:
        yield f"{len(more):,} more features", "see --json"


def _flat(stats: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A line for each figure, or for each innermost group of them."""
    for key, value in stats.items():
        name = prefix + key
        if not isinstance(value, dict):
            yield name, _figure(value)
        elif any(isinstance(inner, dict) for inner in value.values()):
            yield from _flat(value, f"{name}.")
        else:
            yield name, ", ".join(f"{part} {_figure(inner)}" for part, inner in value.items())


def _figure(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else shown(value)


def _clock_and_timeout(stats: dict[str, Any]) -> tuple[object, object]:
    clock, timeout, kind = stats["clock"], stats["timeout"], stats["time_kind"]
    if clock is None or kind not in ("naive", "aware"):
        return clock, timeout
    epoch = datetime(1970, 1, 1, tzinfo=UTC if kind == "aware" else None)
    try:
        return epoch + timedelta(seconds=clock), timeout and timedelta(seconds=timeout)
    except OverflowError:
        return clock, timeout

"""A store's figures for Prometheus. No label takes values without bound."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from belated.engine.health import CODES
from belated.live.store import Store

KEYS_SHOWN = 10

_COUNTERS = {
    "commits": "Transactions of events",
    "failed_commits": "Transactions of events that the disk refused",
    "snapshots": "Snapshots written",
    "failed_snapshots": "Snapshots that could not be written",
    "snapshot_fallbacks": "Keys that were rebuilt because a snapshot was damaged",
    "key_loads": "Keys read from disk",
}
_GAUGES = {
    "writable": "1 unless the disk is refusing events",
    "journal_backlog": "Entries that a restart after a crash would replay",
    "journal_bytes": "The journal's size on disk",
    "spill_bytes": "The spilled rows on disk, in all the snapshots that are kept",
    "spill_limit_bytes": "Each model's limit on its spilled rows; 0 if the models do not spill",
    "keys": "Keys made",
    "max_keys": "The limit on keys",
    "keys_in_memory": "Keys whose models are in memory",
    "used_bytes": "The memory that those models take",
    "budget_bytes": "The limit on that memory",
}
_MODEL_LABELS = ("key", "learner", "role")
_MODEL_COUNTERS = (
    "rows",
    "completed",
    "corrected",
    "censored",
    "defaulted",
    "expired",
    "evicted",
    "unsampled",
    "too_late",
    "backdated",
)
_MODEL_GAUGES = ("pending", "scored", "mature", "classes", "features", "used_bytes", "budget_bytes")
_OF_ROOM = ("kept_share", "bytes_for_all", "spilled", "spilled_bytes")
_MODEL_SCORES = (
    "log_loss",
    "accuracy",
    "auc",
    "recent_log_loss",
    "brier",
    "concordance",
    "calibration_error",
    "recent_brier",
    "mae",
    "rmse",
    "pinball",
    "coverage",
    "nominal_coverage",
    "width",
    "baseline_mae",
    "recent_mae",
    "recent_coverage",
    "recent_predicted",
    "recent_observed",
)
# By the series' prefix: their part of the metrics, their own label, and their figures.
_BREAKDOWNS = {
    "within": (
        "within",
        "horizon",
        {
            "brier": "The Brier score of its chances by this horizon",
            "baseline_brier": "That of the Kaplan-Meier baseline",
            "predicted": "The mean chance that it gave a row of ending by this horizon",
            "observed": "The share of rows that did",
        },
    ),
    "quantile": (
        "levels",
        "level",
        {
            "below": "The share of amounts below this quantile",
            "coverage": "The share of amounts at or below it",
        },
    ),
}


def registry(store: Store) -> CollectorRegistry:
    """Any thread may collect it."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    collectors = CollectorRegistry()
    collectors.register(_StoreCollector(store))
    ProcessCollector(registry=collectors)
    return collectors


class _StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        summary = self._store.summary()
        events = CounterMetricFamily("belated_events", "Events by outcome", labels=["outcome"])
        for outcome, count in summary["events"].items():
            events.add_metric([outcome], count)
        yield events
        for name, text in _COUNTERS.items():
            yield CounterMetricFamily(f"belated_{name}", text, summary[name])
        for name, text in _GAUGES.items():
            yield GaugeMetricFamily(f"belated_{name}", text, summary[name])
        health = GaugeMetricFamily("belated_health", "Keys with this finding", labels=["code"])
        keys_with = self._store.count_findings()
        for code in CODES:
            health.add_metric([code], keys_with[code])
        yield health
        yield from self._of_models()

    def _of_models(self) -> Iterator[Metric]:
        with self._store.lock:
            champion = self._store.settings.members[0]
            by_key = self._store.resident_stats(KEYS_SHOWN)
        models = [
            ([key, name, "champion" if its is stats else "challenger"], _flat(its))
            for key, stats in by_key.items()
            for name, its in {champion.name: stats, **stats["challengers"]}.items()
        ]
        for name in (*_MODEL_COUNTERS, *_MODEL_GAUGES, *_OF_ROOM, *_MODEL_SCORES):
            kind = CounterMetricFamily if name in _MODEL_COUNTERS else GaugeMetricFamily
            family = kind(f"belated_model_{name}", f"The model's {name}", labels=_MODEL_LABELS)
            for labels, figures in models:
                if figures.get(name) is not None:
                    family.add_metric(labels, figures[name])
            yield family
        health = GaugeMetricFamily(
            "belated_model_health", "1 while it has this finding", labels=[*_MODEL_LABELS, "code"]
        )
        for labels, figures in models:
            found = {finding["code"] for finding in figures["health"]}
            for code in CODES:
                health.add_metric([*labels, code], code in found)
        yield health
        yield from _breakdowns(models)


def _breakdowns(models: list[tuple[list[str], dict[str, Any]]]) -> Iterator[Metric]:
    """With classes, a row has ended once it is reported as any of them."""
    for prefix, (part, label, texts) in _BREAKDOWNS.items():
        for name, text in texts.items():
            names = [*_MODEL_LABELS, label]
            family = GaugeMetricFamily(f"belated_model_{prefix}_{name}", text, labels=names)
            for labels, figures in models:
                for place, its in figures["metrics"].get(part, {}).items():
                    if (value := its[name]) is not None:
                        total = sum(value.values()) if isinstance(value, dict) else value
                        family.add_metric([*labels, place], total)
            yield family


def _of_amounts(metrics: dict[str, Any]) -> dict[str, float | None]:
    """Recent is the last two mature windows, since the very last may have only a few rows."""
    found = {"baseline_mae": metrics["baselines"].get("running_mean", {}).get("mae")}
    for name in ("mae", "coverage", "predicted", "observed"):
        if windows := [it for it in metrics["over_time"] if it.get(name) is not None][-2:]:
            weights = [it["weight"] for it in windows]
            found[f"recent_{name}"] = fmean([it[name] for it in windows], weights)
    return found


def _flat(stats: dict[str, Any]) -> dict[str, Any]:
    metrics: dict[str, Any] = stats["metrics"]

    def recent(name: str) -> float | None:
        figures = (window.get(name) for window in reversed(metrics["over_time"]))
        return next((figure for figure in figures if figure is not None), None)

    return (
        stats
        | metrics
        | _of_amounts(metrics)
        | {
            "classes": len(stats["classes"]),
            "used_bytes": stats["bytes"],
            "budget_bytes": stats["memory"],
            "bytes_for_all": stats["memory_for_all"],
            "spilled": stats["spill"]["pending"] if stats["spill"] else 0,
            "spilled_bytes": stats["spill"]["bytes"] if stats["spill"] else 0,
            "recent_log_loss": recent("log_loss"),
            "recent_brier": recent("brier"),
        }
    )

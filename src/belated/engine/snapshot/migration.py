"""Converts a snapshot of format 1 as it is read. No other module knows what that format held.

When the stored state changes, extend this conversion so that `predict` gives what it gave, and no
old way of predicting has to live on: a new part enters at zero weight, and a finer part starts as
an exact copy of the coarser one.
"""

from typing import Any, NamedTuple

import numpy as np

from belated.engine.snapshot.array_file import Arrays

# Parts of format 1, and the members of theirs that format 2 names otherwise, as old:new. "auto" is
# that learner's top part. Format 1 also holds scratch and settings, which nothing reads.
_RENAMED = {
    "auto": "blend:stacking lessons:targets places:wanted_width reviews:replans",
    "blend": "fresh:instant level:mean_proba offset:delayed_bias outlook:accuracy played:delayed "
    "row_anchor:row_pull row_opinions:row_logits shifts:calibrator tilt:instant_bias",
    "delays": "due:refit_at oldest:max_age pace:age_scale top:log2_max_age trust:dependence "
    "updates:refits",
    "experts": "is_heard:is_active",
    "fingerprints ids lookup": "keys:hashes",
    "fresh played shifts": "curvature:hessian gathered:accumulated lessons:count",
    "hints": "began:first_time belief:posterior born:answer_tick hand:cursor "
    "informed:labels_then known:classes latest:latest_time mixed:proba pace:regression "
    "square_age:mean_square_delay typical_age:mean_delay watched:polled",
    "join": "losses:overflows",
    "learner": "handover:pair lessons:updates",
    "lessons": "places:dense review_at:replan_at waits:wait_share",
    "mapping": "losses:lost_count",
    "moments": "wild_run:outlier_run",
    "neighbours": "members:class_weight",
    "network": "batches:updates credit:rows_due first:layer1 fresh:new_rows memory:replay "
    "place:position rows:inputs second:layer2 third:layer3",
    "one other": "places:stored_at",
    "outlook": "common:square_bias guess:predicted opened:block_rows runs:blocks "
    "settled:block_labels surprise:residual",
    "pace": "delays:count error:square_error",
    "places": "categories:categoricals category_lift:category_shift class_squares:shift_squares "
    "column:slot hand:cursor is_summed:is_summarised most:max_width nearest_zero:origin "
    "place:index ranks:quantiles",
    "presence": "place:position",
    "ranks": "repeats:is_discrete starts:knot_ranks values:sample",
    "rate": "step:step_size",
    "residuals": "rate:decay_rate",
    "rows": "key:id_hash",
    "trees": "credit:fits_due grown:fits keys:inputs memory:replay place:split_column",
    "vocabulary": "key:hash",
}
_NEW_NAMES = {
    (part, pair.partition(":")[0]): pair.partition(":")[2]
    for parts, pairs in _RENAMED.items()
    for part in parts.split()
    for pair in pairs.split()
}
_DELAYS, _HINTS = "learner.targets.delays", "learner.stacking.hints"  # of `auto`
_SPANS = ("learner.one", "learner.other")  # of the kernel learners
_SHIFTS = 15  # of the calibrator's inputs, those that come from residuals
_CURVES = (
    "dependence ended first_bin incidence last_bin log2_max_age max_age prior reported survival"
)
# By part, the members that format 1 lacks. Unless `upgrade` sets them, they start as new.
_ADDED = {
    "join": "bursts counts.censored counts.unsampled rows.absent rows.cursor rows.disk_rarity "
    "rows.is_thinned rows.rarity sampling vocabulary.cut",
    "join.clock": "abandoned dissent gaps landed_ordinal longest_gap offset setbacks",
    "learner.experts": "additive.earned spreading trees.error trees.is_sample",
    "learner.targets.dense": "quantiles.has_ties row_encoding",
    "learner.stacking": "context offset reporting shares trusted_from",
    "learner.targets": "correction_share extra_rows pace polling.is_catching_up whitened",
    _DELAYS: "baseline.survival_scale check_at feed forecast has_lost is_mostly_lost is_stale live "
    "lost marginal.survival_scale timeout trials",
    **dict.fromkeys(_SPANS, "choice narrow_width"),
    "scores.delays": "ceiling counts extremes reported rows timed_out_after times watermarks",
}
_ABSENT = ("health", *(f"{part}.{it}" for part, names in _ADDED.items() for it in names.split()))


class Contents(NamedTuple):
    header: dict[str, Any]
    arrays: Arrays
    absent: tuple[str, ...] = ()  # paths of the members and parts that may be missing


def upgrade(version: int, header: dict[str, Any], arrays: Arrays) -> Contents:
    """The contents in today's format."""
    if version > 1:
        return Contents(header, arrays)
    renamed = {path: new for path in arrays if (new := _renamed(path, header["learner"])) != path}
    arrays = {**arrays, **{new: arrays[path] for path, new in renamed.items()}}
    labels = arrays["join.rows.label"]
    arrays["join.rows.target"] = np.where(labels == -1, np.nan, labels)
    for path in ("scores.known", "scores.latest_known"):
        arrays[path] = arrays[path].clip(-1, 2**15 - 1).astype(np.int16)
    if header["learner"] == "auto":
        arrays |= _for_auto(arrays, len(header["classes"]))
    for path in {f"{it}.{name}" for it in _SPANS for name in ("factor", "functions")} & {*arrays}:
        arrays[path] = arrays[path][None]  # one basis, and one candidate
    arrays["scores.delays.converted"] = arrays["join.rows.opened"]
    arrays["scores.delays.converted_at"] = arrays["join.clock.now"]
    arrays["join.clock.landed"] = arrays["join.clock.began"]
    return Contents(header | {"task": "classification", "declared_classes": None}, arrays, _ABSENT)


def _for_auto(arrays: Arrays, classes: int) -> Arrays:
    """It had two delay estimators. The one on plain ages starts both of today's sets of curves,
    and its feed starts as if every class had just reported."""
    now, outputs = arrays["join.clock.now"], arrays[f"{_DELAYS}.prior"].size
    rows, waiting = arrays[f"{_DELAYS}.rows"], arrays[f"{_DELAYS}.waiting.count"]
    feed = {"last": now, "rows_then": rows, "waiting_then": waiting}
    feed["class_last"] = np.full(outputs, now.item(), np.float64)
    feed["class_rows"] = np.full(outputs, rows.item(), np.float64)
    feed["class_waiting"] = np.full(outputs, waiting.item(), np.float32)
    new = {f"{_DELAYS}.feed.{name}": values for name, values in feed.items()}
    new[f"{_DELAYS}.refit_at"] = np.zeros(1, np.int64)  # a refit sets `survival_scale`
    new["learner.stacking.rare_pull"] = np.zeros(1)
    for name in ("weights", "gradient", "hessian"):  # the context enters at zero weight
        path = f"learner.stacking.calibrator.{name}"
        new[path] = np.pad(arrays[path], (0, 3))
    new["learner.stacking.calibrator.weights"][:_SHIFTS] *= _damping(arrays, classes)
    for name in ("row_logits", "row_pull", "row_shifts"):
        kept = np.nan_to_num(arrays[f"learner.stacking.{name}"])
        kept = ((kept[:, 1:] - kept[:, :1]).clip(-31, 31) * 1024).round().astype(np.int16)
        is_short = name == "row_shifts"
        new[f"learner.stacking.{name}"] = (
            np.pad(kept, ((0, 0), (0, 0), (0, 3))) if is_short else kept
        )
    moved = {f"{_HINTS}.importance": f"{_HINTS}.delays.importance"}
    for name in _CURVES.split():
        for curves in ("baseline", "marginal"):
            moved[f"{_DELAYS}.{curves}.{name}"] = f"{_DELAYS}.{name}"
    for name in ("count", "members", "position"):
        moved[f"learner.targets.polling.rows.{name}"] = f"{_HINTS}.polled.{name}"
    moved["learner.targets.polling.cursor"] = f"{_HINTS}.cursor"
    return new | {path: arrays[old].copy() for path, old in moved.items()}


def _damping(arrays: Arrays, classes: int) -> float:
    """By which it multiplied the residuals' shifts while a stream was young."""
    tick, square = (arrays[f"{_HINTS}.{name}"].item() for name in ("tick", "mean_square_delay"))
    waits = min((4 / max(classes, 2)) ** 2 * arrays["learner.targets.wait_share"].item(), 1.0)
    damping = 1.0 - 0.8 * waits / (1.0 + tick * tick / (144 * square + 1.0))
    return float(damping) if damping < 0.99 else 1.0


def _renamed(path: str, learner: str) -> str:
    names = path.split(".")
    parts = ["", "auto" if (names[0], learner) == ("learner", "auto") else names[0], *names[1:]]
    return ".".join(_NEW_NAMES.get(pair, pair[1]) for pair in zip(parts, names, strict=False))

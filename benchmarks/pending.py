"""Months of pending rows: what a disk holds and how fast, and what sampling costs without one.

python -m benchmarks.pending FOLDER [--millions N]   holds so many rows, and then labels some
python -m benchmarks.pending FOLDER --budgets        the loss at each budget
"""

import argparse
import os
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import belated
from belated.engine.inputs.events import Events, FeatureTable, TimeKind
from belated.engine.inputs.hashes import integer_hashes, text_code
from belated.engine.model import engine_of
from belated.engine.saving import freeze, from_snapshot

_CHUNK, _ROUNDS = 100_000, 5
_FLOATS, _COUNTS, _CATEGORIES = 8, 3, (8, 40, 200, 1000)
_CODES = np.array([text_code(str(it)) for it in range(max(_CATEGORIES))])
_PRIME, DAY = 1_000_003, 86_400.0


def is_fraud(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """By the id, so that the benchmark itself holds nothing for each row."""
    return (integer_hashes(ids) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(59) == 0).astype(
        np.int64
    )


def events(first: int, labelled: NDArray[np.int64]) -> Events:
    """A chunk of rows, one a second. A label follows each, if any are given."""
    rng, ids = np.random.default_rng(first), np.arange(first, first + _CHUNK)
    floats = rng.normal(size=(_FLOATS, _CHUNK))
    floats[:2] += is_fraud(ids)
    codes = [_CODES[rng.integers(it, size=_CHUNK)] for it in _CATEGORIES]
    values = np.vstack([floats, rng.poisson(20, (_COUNTS, _CHUNK)), *codes])
    table = FeatureTable([f"x{j}" for j in range(15)], np.arange(15) >= _FLOATS + _COUNTS, values)
    times = np.r_[ids, ids[: labelled.size]].astype(float)
    order, sources = times.argsort(kind="stable"), np.r_[ids - first, is_fraud(labelled)]
    id_hashes = integer_hashes(np.r_[ids, labelled])[order]
    return Events(
        order >= _CHUNK, id_hashes, times[order], sources[order], TimeKind.NUMBER, table, [0, 1]
    )


def hold(rows: int, folder: Path | None) -> str:
    """Fill it, restart it, and keep it as full, with labels for rows drawn from all of those."""
    memory = "384MB" if folder else f"{rows // 500}MB"
    engine = engine_of(
        belated.Model(memory=memory, timeout=4.0 * rows, classes=[0, 1], spill=folder)
    )

    def seconds(first: int, labelled: NDArray[np.int64]) -> float:
        chunk, began = events(first, labelled), time.perf_counter()
        engine.apply(chunk)
        return time.perf_counter() - began

    filling = [seconds(first, np.arange(0)) for first in range(0, rows, _CHUNK)]
    disk = sum(it.stat().st_size for it in folder.rglob("*") if it.is_file()) if folder else 0
    disk //= max(engine.stats()["spill"]["pending"], 1) if folder else 1
    restart = 0.0
    if folder:
        snapshot = freeze(engine, folder / "checkpoint")()
        engine.close()
        began = time.perf_counter()
        engine = from_snapshot(snapshot, "It", rows_from=folder / "checkpoint")
        engine.predict_pending(0, float(rows))
        restart = time.perf_counter() - began
    steady: dict[bool, list[float]] = {True: [], False: []}
    for at in range(0, 2 * _ROUNDS * _CHUNK, _CHUNK):
        is_cached = at < _ROUNDS * _CHUNK
        if folder:
            set_cached(folder, is_cached)
        labelled = np.arange(at, at + _CHUNK) * _PRIME * 7919 % rows
        steady[is_cached].append(seconds(rows + at, labelled))
    stats, peak = engine.stats(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    assert (stats["pending"], stats["evicted"], stats["label_first"]) == (rows, 0, 0)
    engine.close()
    rates = [rows / sum(filling), *(2 * _CHUNK / median(its) for its in steady.values())]
    cells = " | ".join(f"{it:,.0f}" for it in [*rates, peak, disk])
    return f"| {rows:,} | {memory} | {cells} | {restart:.1f} |"


def set_cached(folder: Path, is_cached: bool) -> None:
    """Bring the tables into the system's cache, or put them out of it."""
    for path in folder.glob("rows-*/*.sst"):
        with suppress(FileNotFoundError), path.open("rb") as file:  # compaction goes on
            while is_cached and file.read(1 << 20):
                pass
            if not is_cached:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def orders(seed: int, rate: float) -> tuple[pl.DataFrame, NDArray[np.float64], dict[str, Any]]:
    """120 days of 2,000 orders. Under 1% of fraud, only that reports; else all do after 30 days."""
    rng, rows = np.random.default_rng(seed), 240_000
    x, shop, now = (
        rng.normal(size=(rows, 5)),
        rng.integers(20, size=rows),
        np.linspace(0, 120 * DAY, rows),
    )
    odds = np.exp(x[:, 0] - 0.6 * x[:, 1] + 0.4 * x[:, 2] * x[:, 3] + shop / 12)
    chance = 1 / (1 + odds.mean() / odds / rate)
    fraud, due, settings = rng.random(rows) < chance, now + 30 * DAY, {}
    if rate < 0.01:
        due = np.where(fraud, now + rng.exponential(8 * DAY, rows), np.nan)
        settings = {"timeout": 30 * DAY, "default_label": False}
    frame = pl.DataFrame(x).with_columns(
        shop=pl.Series(shop).cast(pl.String),
        now=now,
        due=pl.Series(due, nan_to_null=True),
        label=fraud,
    )
    return frame, chance, settings


def budgets(folder: Path, seeds: range) -> None:
    def loss(seed: int, rate: float, **limits: Any) -> float:
        """The expected log loss of the last 60 days."""
        frame, chance, settings = orders(seed, rate)
        result = belated.replay(frame, event_time="now", label_time="due", **settings, **limits)
        p = result.predictions.sort("row")["p_True"].to_numpy()[120_000:].clip(1e-9, 1 - 1e-9)
        return float(-(chance[120_000:] * np.log(p) + (1 - chance[120_000:]) * np.log1p(-p)).mean())

    ample = {(seed, rate): loss(seed, rate) for seed in seeds for rate in (0.08, 0.002)}
    cases: list[dict[str, Any]] = [{"memory": f"{it}MB"} for it in (32, 16, 8, 4, 2, 1)]
    for limits in [*cases, {"memory": "8MB", "spill": folder}]:
        ratios = [
            [loss(s, rate, **limits) / ample[s, rate] for s in seeds] for rate in (0.08, 0.002)
        ]
        cells = (f"{median(its):.3f} (at most {max(its):.3f})" for its in ratios)
        print(
            f"| {limits['memory']}{' and a disk' * len(limits.keys() - {'memory'})} |",
            " | ".join(cells),
            "|",
            flush=True,
        )


def main() -> None:
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--millions", type=int, default=50, choices=range(10, 1000), metavar="N")
    parser.add_argument("--budgets", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        folder = Path(temporary)
        if arguments.budgets:
            budgets(folder, range(arguments.seeds))
            return
        print("| Pending | Budget | Rows/s, filling | Events/s, cached | Not cached |", end=" ")
        print("Peak MB | Disk a row | Restart, s |")
        whole = 1_000_000 * arguments.millions
        tenth = whole // 10
        for rows, place in [(tenth, None), (tenth, folder / "tenth"), (whole, folder / "all")]:
            with ProcessPoolExecutor(1) as apart:
                print(apart.submit(hold, rows, place).result(), flush=True)


if __name__ == "__main__":
    main()

"""Unannounced swaps with rare, late labels; real outages; and sf2el's speed beside River's.

    python -m benchmarks.sf2el.swaps DATA_FOLDER [--seeds N] [--only swaps|outages|speed]

5% of the labels come, each 50 to 150 rows late. All columns are replaced after an overlap of 200
rows. Accuracy is over the 1,000 rows after each swap, labelled or not. Nothing is tuned.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import belated
from benchmarks import peers
from benchmarks.sf2el import report
from benchmarks.sf2el.protocol import majority_rate, shuffled
from benchmarks.speed import turn
from benchmarks.streams import read_stream

ARRIVAL = {"label_rate": 0.05, "delay": "uniform:50,150"}
WINDOW = 1000
IS_SHUFFLED = {"magic04": True, "noaa_weather": False, "htru2": True}
SCENARIOS = {
    "linear": ([50], ""),
    "linear, no noise": ([50], "noise=0"),
    "rotation": ([50], "mix=rotation"),
    "tanh": ([50], "mix=tanh"),
    "three linear": ([25, 50, 75], ""),
}


def hits(frame: pl.DataFrame, learner: str, seed: int, swap: list[str] | None = None) -> pl.Series:
    lines = belated.replay(frame, learner=learner, seed=seed, swap=swap, **ARRIVAL).predictions
    return lines["prediction"] == lines["label"]


def swap_table(folder: Path, seeds: range) -> str:
    lines = []
    for name, is_shuffled in IS_SHUFFLED.items():
        table = pl.read_parquet(folder / f"{name}.parquet")
        scores: dict[str, list[list[float]]] = {scenario: [] for scenario in SCENARIOS}
        for seed in seeds:
            frame = shuffled(table, seed) if is_shuffled else table
            steady = {learner: hits(frame, learner, seed) for learner in ("auto", "sf2el")}
            for scenario, (percents, options) in SCENARIOS.items():
                places = [frame.height * percent // 100 for percent in percents]
                swap = [f"{place}:{options}" for place in places]
                rows = np.concatenate([place + np.arange(WINDOW) for place in places])
                head = frame.head(places[-1] + WINDOW)
                auto, sf2el, nogd = (hits(head, its, seed, swap) for its in (*steady, "nogd"))
                columns = steady["auto"], auto, steady["sf2el"], sf2el, nogd
                floor = majority_rate(frame["label"][rows])
                scores[scenario].append([floor, *(column[rows].mean() for column in columns)])
        for scenario, by_seed in scores.items():
            means = np.mean(by_seed, axis=0)
            cells = list(map(report.share, means))
            lost = f"{100 * (means[1] - means[2]):.1f}"
            lines.append([f"{name}, {scenario}", *cells[:3], lost, *cells[3:]])
    header = ["", "majority", "`auto`, no swap", "`auto`", "points lost"]
    return report.table("Swaps", [*header, "`sf2el`, no swap", "`sf2el`", "`nogd`"], lines)


def outage_table(folder: Path, seeds: range) -> str:
    frame = pl.read_parquet(folder / "air_quality.parquet").drop("event_time")
    is_out = (
        frame.drop("label", "ref_nmhc").select(pl.any_horizontal(pl.all().is_null())).to_series()
    )
    is_scored = frame["label"].is_not_null()
    parts = {"every labelled row": is_scored, "rows in an outage": is_scored & is_out}
    learners = ("auto", "sf2el", "nogd", "dogd")
    runs = {learner: [hits(frame, learner, seed) for seed in seeds] for learner in learners}
    lines = []
    for part, rows in parts.items():
        means = [np.mean([run.filter(rows).mean() for run in its]) for its in runs.values()]
        floor = majority_rate(frame["label"].filter(rows))
        lines.append([f"{part} ({rows.sum():,})", *map(report.share, [floor, *means])])
    return report.table("air_quality", ["", "majority", *(f"`{its}`" for its in learners)], lines)


def speed_table(folder: Path) -> str:
    stream = read_stream(folder, "magic04")
    rows, river = stream.frame.height, turn(lambda: peers.river_linear(stream))[0]
    lines = [["River's linear pipeline", f"{rows / river:,.0f}", "1"]]
    for learner, swap in (("sf2el:buffer=60", None), ("sf2el:buffer=60", "50%"), ("sf2el", None)):
        seconds = turn(lambda its=learner, at=swap: stream.replay(its, swap=at))[0]
        title = f"`{learner}`" + (", with a swap half-way" if swap else "")
        lines.append([title, f"{rows / seconds:,.0f}", f"{river / seconds:.1f}"])
    return report.table("Speed on magic04, with every label", ["", "rows/s", "× River"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", choices=("swaps", "outages", "speed"))
    options = parser.parse_args()
    for part, measure in {
        "swaps": lambda: swap_table(options.data, range(options.seeds)),
        "outages": lambda: outage_table(options.data, range(options.seeds)),
        "speed": lambda: speed_table(options.data),
    }.items():
        if options.only in (None, part):
            print(measure(), flush=True)


if __name__ == "__main__":
    main()

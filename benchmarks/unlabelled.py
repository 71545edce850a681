"""What unlabelled rows are worth to `auto`: with rare labels, and after a swap with no overlap.

python -m benchmarks.unlabelled DATA_FOLDER [--seeds N]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import belated
from benchmarks.simulated import curves, rings
from benchmarks.streams import TIMES, read_stream

RARE = ("keystroke", "portraits_umap", "htru2", "magic04", "noaa_weather")
SWAPPED = ("magic04", "htru2", "noaa_weather")


def accuracy(frame: pl.DataFrame, rows: slice, seeds: range, learner: str, **options) -> str:
    def once(seed: int) -> float:
        lines = belated.replay(frame, learner=learner, seed=seed, **options).predictions
        return (lines.sort("row")["prediction"] == frame["label"]).fill_null(False)[rows].mean()

    return f"{np.mean([once(seed) for seed in seeds]):.3f}"


def main() -> None:
    warnings.simplefilter("ignore", belated.HealthWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    seeds = range(300, 300 + options.seeds)

    def read(names: tuple[str, ...]) -> dict[str, pl.DataFrame]:
        return {name: read_stream(options.data, name).frame.drop(TIMES) for name in names}

    print("| 1% of labels | `auto` | Without `spreading` |\n|---|--:|--:|")
    for name, frame in ({"four waves": curves(300)} | read(RARE)).items():
        late, learners = slice(frame.height // 2, None), ("auto", "auto:spreading=false")
        cells = [accuracy(frame, late, seeds, learner, label_rate=0.01) for learner in learners]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)

    print("\n| After a swap | `auto` | Without `whitened` | With an overlap |\n|---|--:|--:|--:|")
    for name, frame in ({"two spreads": rings(300)} | read(SWAPPED)).items():
        at = frame.height // 2
        cases = ("auto", 0), ("auto:whitened=false", 0), ("auto", 200)
        cells = [
            accuracy(frame, slice(at, at + 1000), seeds, learner, label_rate=0.05, swap=swap)
            for learner, overlap in cases
            for swap in [f"{at}:overlap={overlap}"]
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

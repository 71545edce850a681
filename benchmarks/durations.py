"""One `auto` with task="duration", against a refitted LightGBM for each horizon.

python -m benchmarks.durations LOG_FOLDER
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import belated
from benchmarks.peers import lightgbm_refit
from benchmarks.simulated import Floats
from benchmarks.streams import TIMES, Stream

LOGS = ("it_incidents", "travel_answers", "loan_decisions", "traffic_fines")


def read_log(path: Path) -> pl.DataFrame:
    """With its times in seconds, and without outcomes or lists."""
    frame = pl.read_parquet(path).sort("event_time", maintain_order=True)
    frame = frame.drop("label", "target", strict=False).drop(pl.selectors.list())
    return frame.with_columns(pl.col(*TIMES).dt.epoch("ms") / 1000)


def errors(frame: pl.DataFrame) -> dict[str, list[Floats]]:
    """Of each contestant at each horizon, on the rows after the first tenth that were that old."""
    opened, ended = (frame[column].fill_null(np.inf).to_numpy() for column in TIMES)
    waits, last = ended - opened, max(opened[-1], ended[ended < np.inf].max())
    horizons = (np.quantile(waits[waits < np.inf], [0.25, 0.5, 0.8]).round() + 1).tolist()
    names = [f"{horizon:.0f}s" for horizon in horizons]
    answers = belated.replay(frame, **TIMES, task="duration", within=names).predictions.sort("row")
    found: dict[str, list[Floats]] = {"auto": [], "lightgbm": []}
    for horizon, name in zip(horizons, names, strict=True):
        has_ended = waits <= horizon
        mature = frame.with_columns(label=has_ended, label_time=opened + horizon)
        chances = answers[f"within_{name}"].to_numpy(), lightgbm_refit(Stream(name, mature))[:, 1]
        rows = (np.arange(frame.height) >= frame.height // 10) & (opened + horizon <= last)
        for its, chance in zip(found.values(), chances, strict=True):
            its.append((chance - has_ended)[rows])
    return found


def main() -> None:
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    folder = parser.parse_args().logs
    print("| Log | `auto`, Brier | Worst bias | LightGBM, Brier | Worst bias |")
    print("|---|--:|--:|--:|--:|")
    for name in LOGS:
        cells = [
            f"{np.mean([np.mean(e**2) for e in its]):.4f} | {max(abs(e.mean()) for e in its):.3f}"
            for its in errors(read_log(folder / f"{name}.parquet")).values()
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

"""Speed on flights, as a ratio to River's linear pipeline under the same delays in the same run.

    python -m benchmarks.speed DATA_FOLDER [--learner SPEC]...

Replay starts from the table for both sides, so encoding counts. The per-event loop starts from
ready dicts for both. Each figure is the best of several runs, after compilation.
"""

import argparse
import gc
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np

import belated
from benchmarks import peers
from benchmarks.streams import TIMES, Stream, read_stream

Call = tuple[bool, int, object, float]  # is it a label; the row; its features or label; the time


def best_seconds(job: Callable[[], object], runs: int) -> float:
    seconds = []
    for _ in range(runs):
        gc.collect()
        gc.freeze()  # or the collector bills each contestant for the other's prepared rows
        began = perf_counter()
        job()
        seconds.append(perf_counter() - began)
    return min(seconds)


def calls_in_order(stream: Stream) -> list[Call]:
    rows, labels = stream.features.to_dicts(), stream.labels.tolist()
    seen, told = ((stream.frame[column].dt.epoch("ms") / 1000).to_list() for column in TIMES)
    calls: list[Call] = []
    for row, arrived in stream.arrivals():
        calls += sorted(((True, i, labels[i], told[i]) for i in arrived), key=lambda call: call[3])
        calls.append((False, row, rows[row], seen[row]))
    return calls


def loop(learner: str, calls: list[Call]) -> None:
    model = belated.Model(learner)
    for is_label, row, content, time in calls:
        (model.label if is_label else model.observe)(row, content, time)


def latencies(learner: str, calls: list[Call]) -> np.ndarray:
    model, seconds = belated.Model(learner), np.empty(len(calls))
    for at, (is_label, row, content, time) in enumerate(calls):
        began = perf_counter()
        (model.label if is_label else model.observe)(row, content, time)
        seconds[at] = perf_counter() - began
    return seconds[1:]  # the first call binds the compiled code


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--learner", action="append")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    stream, runs = read_stream(options.data, "flights"), options.runs
    rows, calls, dicts = stream.frame.height, calls_in_order(stream), peers.one_hot(stream.features)

    river_replay = best_seconds(lambda: peers.river_linear(stream), runs)
    river_loop = best_seconds(
        lambda: peers.run_river(peers.linear_pipeline(2), dicts, stream), runs
    )
    print("| Learner | Replay, rows/s | × River | Per event, rows/s | × River | p99.9 | Slowest |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    print(f"| River | {rows / river_replay:,.0f} | 1 | {rows / river_loop:,.0f} | 1 | | |")
    for learner in options.learner or ["auto", "dogd", "lach"]:
        belated.replay(stream.frame.head(1000), **TIMES, learner=learner)
        replay = best_seconds(
            lambda name=learner: belated.replay(stream.frame, **TIMES, learner=name), 2 * runs
        )
        per_event = best_seconds(lambda name=learner: loop(name, calls), runs)
        millis = 1000 * latencies(learner, calls)
        print(
            f"| `{learner}` | {rows / replay:,.0f} | {river_replay / replay:.1f} "
            f"| {rows / per_event:,.0f} | {river_loop / per_event:.2f} "
            f"| {np.quantile(millis, 0.999):.2f} ms | {millis.max():.1f} ms |"
        )


if __name__ == "__main__":
    main()

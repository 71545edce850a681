"""Speed on flights, as ratios to River's linear pipeline and to native Vowpal Wabbit, in one run.

    python -m benchmarks.speed DATA_FOLDER [--learner SPEC]...

Replay starts from the table for River and belated, so encoding counts. The per-event loop starts
from ready dicts for both. Each figure is the median of several rounds, after compilation; all take
their turns in each round, so that a slow spell of the machine favours none.
"""

import argparse
import gc
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

import belated
from benchmarks import peers
from benchmarks.streams import TIMES, Stream, read_stream

Call = tuple[bool, int, object, float]  # is it a label; the row; its features or label; the time
Job = Callable[[], object]

LEARNERS = ["auto", "dogd", "lach"]
_TURN_SECONDS = 1.5  # a quicker job is run again within its turn


def clocks() -> np.ndarray:
    """Wall and CPU time, with that of child processes."""
    return np.array([perf_counter(), process_time() + sum(os.times()[2:4])])


def turn(job: Job) -> np.ndarray:
    """Its median wall and CPU seconds."""
    ends, runs = perf_counter() + _TURN_SECONDS, []
    while perf_counter() < ends:
        gc.collect()
        gc.freeze()  # or the collector bills each contestant for the others' prepared rows
        began = clocks()
        job()
        runs.append(clocks() - began)
    return np.median(runs, axis=0)


def spread(ratios: np.ndarray) -> str:
    return "{:.3g} ({:.3g} to {:.3g})".format(*np.quantile(ratios, (0.5, 0, 1)))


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
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    stream, learners = read_stream(options.data, "flights"), options.learner or LEARNERS
    calls, dicts = calls_in_order(stream), peers.one_hot(stream.features)

    with tempfile.TemporaryDirectory() as folder:
        examples, answers = Path(folder, "flights.vw"), Path(folder, "answers")
        peers.write_vw_examples(stream, examples)
        jobs: dict[tuple[str, str], Job] = {
            ("River", "replay"): partial(peers.river_linear, stream),
            ("River", "per event"): lambda: peers.run_river(
                peers.linear_pipeline(2), dicts, stream
            ),
            ("Native VW", "replay"): partial(peers.native_vw, examples, answers),
            ("Native VW, giving no answers", "replay"): partial(peers.native_vw, examples, None),
        }
        for learner in learners:
            belated.replay(stream.frame.head(1000), **TIMES, learner=learner)
            replay = partial(belated.replay, stream.frame, **TIMES, learner=learner)
            jobs |= {
                (learner, "replay"): replay,
                (learner, "per event"): partial(loop, learner, calls),
            }
        rounds = [{name: turn(job) for name, job in jobs.items()} for _ in range(options.rounds)]

    seconds = {name: np.array([its[name] for its in rounds]) for name in jobs}
    print("| | Way | Wall, s | CPU, s | × River | Slowest call |")
    print("|---|---|--:|--:|--:|--:|")
    for (name, way), own in seconds.items():
        cells = [f"`{name}`" if name in learners else name, way]
        cells += (f"{it:.2f}" for it in np.median(own, axis=0))
        cells += [spread(seconds["River", way][:, 0] / own[:, 0]), ""]
        if name in learners and way == "per event":
            cells[-1] = f"{1000 * latencies(name, calls).max():.1f} ms"
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()

"""Log loss beside the peers', and what each part of `auto` is worth.

    python -m benchmarks.scoreboard DATA_FOLDER [--further | --ablation | --trade-off] [STREAM...]

The peers take about half an hour, so their figures are kept in --out and measured only if absent.
"""

import argparse
import json
from dataclasses import fields
from pathlib import Path
from time import perf_counter

import numpy as np

from belated.learners import Auto
from benchmarks.other_streams import other_streams
from benchmarks.peers import PEERS, STREAMING
from benchmarks.streams import Stream, read_stream

STREAMS = """keystroke lendingclub air_quality jit_broadleaf noaa_weather elec2 htru2 magic04
    lendingclub_2007_2011 flights hhar wisdm""".split()  # noqa: SIM905
_DROPPED_IN_TURN = ["neighbours", "network", "trees", "residuals", "additive"]
_FOREST_CELLS = 2_500_000  # beyond which River's forest takes hours


def peer_losses(stream: Stream, kept: Path) -> dict[str, float]:
    figures = json.loads(kept.read_text()) if kept.exists() else {}
    losses = figures.setdefault(stream.name, {})
    is_large = stream.features.height * stream.features.width > _FOREST_CELLS
    for name, peer in PEERS.items():
        if name not in losses and not (is_large and name == "river-forest"):
            losses[name] = stream.log_loss(peer(stream))
            kept.write_text(json.dumps(figures, indent=1))
    return losses


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.log(values).mean()))


def compare(streams: list[Stream], learner: str, kept: Path) -> None:
    print(f"| Stream | `{learner}` | Best streaming peer | Refitted LightGBM | Over the best |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for stream in streams:
        ours, losses = stream.log_loss(stream.replay(learner)), peer_losses(stream, kept)
        streaming = min((name for name in losses if name in STREAMING), key=losses.__getitem__)
        ratios.append(ours / min(losses.values()))
        print(
            f"| {stream.name} | {ours:.4f} | {losses[streaming]:.4f} ({streaming}) "
            f"| {losses['lightgbm-refit']:.4f} | {ratios[-1]:.3f} |",
            flush=True,
        )
    print(f"| Geometric mean | | | | {geometric_mean(ratios):.3f} |")


def ablate(streams: list[Stream]) -> None:
    def losses(learner: str) -> np.ndarray:
        return np.array([stream.log_loss(stream.replay(learner)) for stream in streams])

    whole = losses("auto")
    print("| Without | Log loss, geometric mean | Hurt most | Helped most |\n|---|--:|---|---|")
    for part in fields(Auto):
        change = losses(f"auto:{part.name}=false") / whole
        extremes = (
            f"{streams[at].name}, {change[at] - 1:+.1%}" if abs(change[at] - 1) > 5e-4 else "none"
            for at in (change.argmax(), change.argmin())
        )
        mean = f"{geometric_mean(list(change)) - 1:+.1%}"
        print(f"| `{part.name}` | {mean} |", " | ".join(extremes), "|", flush=True)


def trade_off(streams: list[Stream]) -> None:
    """Turn the parts off one after another, and end with the plain linear learner."""
    learners, off = {"`auto`": "auto"}, []
    for part in _DROPPED_IN_TURN:
        off.append(f"{part}=false")
        learners[f"and without `{part}`"] = "auto:" + ",".join(off)
    learners["`dogd`"] = "dogd"
    print("| Learner | Speed | Log loss | Hurt most |\n|---|--:|--:|---|")
    whole = None
    for title, learner in learners.items():
        figures = np.array([_seconds_and_loss(stream, learner) for stream in streams]).T
        whole = figures if whole is None else whole
        seconds, loss = figures / whole
        worst = f"{streams[loss.argmax()].name}, {loss.max() - 1:+.0%}" if loss.max() > 1 else ""
        speed, change = 1 / geometric_mean(list(seconds)), geometric_mean(list(loss)) - 1
        print(f"| {title} | {speed:.1f}× | {change:+.1%} | {worst} |", flush=True)


def _seconds_and_loss(stream: Stream, learner: str) -> tuple[float, float]:
    seconds = []
    for _ in range(2):  # the first may load code
        began = perf_counter()
        proba = stream.replay(learner)
        seconds.append(perf_counter() - began)
    return min(seconds), stream.log_loss(proba)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("streams", nargs="*", default=STREAMS)
    parser.add_argument("--learner", default="auto")
    parser.add_argument("--further", action="store_true", help="use the further streams")
    parser.add_argument("--ablation", action="store_true", help="on both sets, without peers")
    parser.add_argument("--trade-off", action="store_true", help="speed against log loss")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_intermixed_args()
    options.out.mkdir(exist_ok=True)
    streams = [] if options.further else [read_stream(options.data, n) for n in options.streams]
    if options.further or options.ablation:
        streams += other_streams(options.data)
    if options.ablation:
        ablate(streams)
    elif options.trade_off:
        trade_off(streams)
    else:
        compare(streams, options.learner, options.out / "peers.json")


if __name__ == "__main__":
    main()

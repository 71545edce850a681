"""`auto` with its entities named, against LightGBM on a feature store's history of them.

python -m benchmarks.entities LOG_FOLDER [LOG...]
python -m benchmarks.entities payments.csv     # as examples/payments.py writes it
python -m benchmarks.entities --flood          # ten million entities in 256MB; Linux only
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import process_time

import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss

import belated
from benchmarks.memory import resident
from benchmarks.simulated import Floats
from benchmarks.streams import TIMES

DAY, REFITS = 86_400.0, 40
_WINDOWS = (0.01, 0.08, 0.33)  # of the log's span
_SETTINGS = {"objective": "binary", "learning_rate": 0.06, "lambda_l2": 10, "max_delta_step": 2}
_SETTINGS |= {"min_data_in_leaf": 40, "max_bin": 63, "num_threads": 1, "verbose": -1}


@dataclass(frozen=True)
class Log:
    entities: tuple[str, ...]
    text: tuple[str, ...] = ()
    timeout: float | None = None  # where only positives report
    warm_up: float = 0.0


LOGS = {
    "card_fraud": Log(("customer", "terminal"), warm_up=21 * DAY),
    "retail_returns": Log(("customer", "product"), ("description",), 30 * DAY, 38 * DAY),
    "cdnow_repeat": Log(("customer",), (), 90 * DAY, 113 * DAY),
    "traffic_fines": Log(("officer", "article"), (), 365 * DAY, 457 * DAY),
    "dpdk_fixes": Log(("author", "employer", "component"), ("subject",), 365 * DAY, 457 * DAY),
}


def in_seconds(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.drop("target", strict=False).sort("event_time", maintain_order=True)
    return frame.with_columns(pl.col(*TIMES).dt.epoch("ms") / 1000)


def read_example(path: Path) -> pl.DataFrame:
    rows = pl.read_csv(path, try_parse_dates=True).drop_nulls("outcome")
    label = (pl.col("outcome") == "fraud").cast(pl.Int8)
    ids = pl.col("card", "terminal").cast(pl.String)
    return in_seconds(
        rows.select(ids, "amount", event_time="paid", label_time="settled", label=label)
    )


def ours(frame: pl.DataFrame, log: Log, is_named: bool) -> Floats:
    named = {"entities": log.entities, "text": log.text} if is_named else {}
    silence = {"timeout": log.timeout, "default_label": 0} if log.timeout else {}
    frame = frame if is_named else frame.drop(pl.selectors.list())
    return (
        belated.replay(frame, **TIMES, **named, **silence).predictions.sort("row")["p_1"].to_numpy()
    )


def totals_before(facts: pl.DataFrame, rows: pl.DataFrame, lag: float) -> Floats:
    """The count and the sum of each row's entity's facts, up to `lag` before the row."""
    running = facts.sort("at").with_columns(
        count=pl.int_range(1, pl.len() + 1).over("id"), value=pl.col("value").cum_sum().over("id")
    )
    asked = rows.with_columns(pl.col("at") - lag)
    found = asked.join_asof(running, on="at", by="id", allow_exact_matches=False)
    return found.select("count", "value").fill_null(0).to_numpy().T


def history(frame: pl.DataFrame, log: Log, known: pl.Expr) -> Iterator[Floats]:
    """For three windows, each entity's rows, mean amounts and known outcomes."""
    amounts = frame.drop(*TIMES).select(pl.col(pl.Float64)).columns[:2]
    span = frame["event_time"].max() - frame["event_time"].min()
    for entity in log.entities:
        rows = frame.select(id=pl.col(entity).fill_null(""), at="event_time")
        yield rows.select(pl.col("at").diff().over("id")).to_series().to_numpy()
        facts = [frame.select(at="event_time", value=name) for name in amounts]
        facts.append(frame.select(at=known, value=pl.col("label").fill_null(0).cast(pl.Float64)))
        for own in facts:
            own = own.with_columns(rows["id"], pl.col("value").fill_null(0))
            so_far = totals_before(own, rows, 0.0)
            for share in _WINDOWS:
                count, total = so_far - totals_before(own, rows, share * span)
                mean = total / np.where(count > 0, count, np.nan)
                is_outcome = own["at"].equals(facts[-1]["at"])
                yield from (count, mean, total if is_outcome else own["value"].to_numpy() / mean)


def words(frame: pl.DataFrame, log: Log) -> Iterator[Floats]:
    """Whether each of the 150 commonest is in the row."""
    texts = (frame[name].str.to_lowercase().str.extract_all(r"\w+") for name in log.text)
    for lists in (*texts, *frame.select(pl.selectors.list())):
        counts = lists.explode().drop_nulls().alias("word").value_counts()
        for word in counts.sort("count", "word")["word"].tail(150):
            yield lists.list.contains(word).cast(pl.Float64).to_numpy()


def engineered(frame: pl.DataFrame, log: Log) -> Floats:
    """Refitted on the newest 150,000 rows that have had their whole window."""
    mature = pl.col("event_time") + log.timeout if log.timeout else pl.col("label_time")
    plain = frame.drop("label", *TIMES, pl.selectors.list())
    plain = plain.drop(it.name for it in plain if it.dtype == pl.String and it.n_unique() > 300)
    codes = [at for at, kind in enumerate(plain.dtypes) if kind == pl.String]
    plain = plain.with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy()
    known = pl.min_horizontal("label_time", mature)
    x = np.column_stack([plain, *history(frame, log, known), *words(frame, log)]).astype(np.float32)
    y, usable = frame["label"].fill_null(0).to_numpy(), frame.select(mature).to_series().to_numpy()
    answers, is_scored = np.full(frame.height, 0.5), scored(frame, log)
    for part in np.array_split(np.arange(frame.height), REFITS):
        rows = np.flatnonzero(usable < frame["event_time"][int(part[0])])[-150_000:]
        if is_scored[part].any() and np.unique(y[rows]).size == 2:
            data = lightgbm.Dataset(x[rows], y[rows], categorical_feature=codes)
            answers[part] = lightgbm.train(_SETTINGS, data, 100).predict(x[part], num_threads=1)
    return answers


def scored(frame: pl.DataFrame, log: Log) -> np.ndarray:
    times = frame["event_time"].to_numpy()
    return (times >= times[0] + log.warm_up) & (np.arange(times.size) >= times.size // 10)


def compare(name: str, frame: pl.DataFrame, log: Log) -> None:
    rows = scored(frame, log)
    truth, cells = frame["label"].fill_null(0).to_numpy()[rows], [name]
    contestants: list[Callable[[], Floats]] = [
        lambda: ours(frame, log, False),
        lambda: ours(frame, log, True),
        lambda: engineered(frame, log),
    ]
    seconds = []
    for contestant in contestants:
        began = process_time()
        chances = np.nan_to_num(contestant()[rows]).clip(1e-4, 1 - 1e-4)
        seconds.append(process_time() - began)
        cells.append(
            f"{log_loss(truth, chances):.4f} ({average_precision_score(truth, chances):.2f})"
        )
    print("|", " | ".join(cells), f"| {seconds[2] / seconds[1]:.1f}× |", flush=True)


def flood(entities: int = 10_000_000, part: int = 20_000) -> None:
    """Every row has a new card, and its label soon after."""

    def feed(model: belated.Model, rows: int) -> None:
        for start in range(0, rows, part):
            ids = np.arange(start, start + part)
            model.observe_many(pl.DataFrame({"id": ids, "card": ids, "amount": ids % 97 + 0.5}))
            model.label_many(pl.DataFrame({"id": ids, "label": ids % 97 > 90}))

    feed(belated.Model(entities="card", memory="2MB"), part)  # loads the code
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before, model = resident("VmRSS"), belated.Model(entities="card")
    feed(model, entities)
    grown, peak, stats = resident("VmRSS") - before, resident("VmHWM") - before, model.stats()
    held, size = stats["entities_held"], stats["bytes_by_share"]["entities"]
    print(f"resident memory grew by {grown:.0f} MB, at its peak by {peak:.0f} MB")
    print(f"{held:,} entities are held, in {size / held:.0f} bytes each")


def main() -> None:
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("path", type=Path, nargs="?")
    source.add_argument("--flood", action="store_true")
    parser.add_argument("logs", nargs="*", default=[*LOGS])
    options = parser.parse_args()
    if options.flood:
        flood()
        return
    belated.replay(pl.DataFrame({"x": [1, 2] * 50, "label": [0, 1] * 50}))  # loads the code
    print("| Log | `auto`, bare | Named | Engineered LightGBM | Its CPU time over ours |")
    print("|---|--:|--:|--:|--:|")
    if options.path.is_file():
        compare(options.path.name, read_example(options.path), Log(("card", "terminal")))
    for name in options.logs if options.path.is_dir() else ():
        compare(name, in_seconds(pl.read_parquet(options.path / f"{name}.parquet")), LOGS[name])


if __name__ == "__main__":
    main()

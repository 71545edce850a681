"""What is public on Spark today: `python -m tests.spark.surface` lists it."""

import tempfile
from pathlib import Path

import belated.adapters.spark as public
from belated.adapters.spark import key_state
from belated.adapters.spark.recipe import Recipe
from belated.engine.inputs.events import TimeKind
from benchmarks.spark.sessions import open_session
from tests.compatibility.listing import Listing, packed, under
from tests.compatibility.names import module_lines


def describe(spark):
    rows = spark.sql("select 'a' as shop, 1 as row, 1.0 as t, 2.0 as size, 'no' as label")
    backtest = public.backtest(rows, "shop", "row", event_time="t", learner="dogd")
    yield from module_lines(public, [backtest, public.Fleet(backtest.models)])
    ticks = spark.readStream.format("rate").load()  # never started
    ticks = ticks.selectExpr("'a' as shop", "value as row", "timestamp as t", "'no' as label")
    live = {"event_time": "t", "classes": ["no"], "watermark": "1m", "learner": "dogd"}
    frames = {
        "replay()": backtest.predictions,
        "stream()": public.stream(ticks, ticks, "shop", "row", **live),
        "Fleet.models": backtest.models,
        "Fleet.metrics()": backtest.metrics(),
    }
    for name, frame in frames.items():
        yield from under(f"Columns of {name}", packed(map(" ".join, frame.dtypes)))
    yield from under("Fleet.overall()", packed(sorted(backtest.overall())))
    backtest.unpersist()
    for asked in ({"task": "duration", "within": 9}, {"task": "regression", "label": "size"}):
        fleet = public.backtest(rows, "shop", "row", event_time="t", label_time="t", **asked)
        for name, frame in (("replay()", fleet.predictions), ("Fleet.metrics()", fleet.metrics())):
            title = f"Columns of a {asked['task']}'s {name}"
            yield from under(title, packed(map(" ".join, frame.dtypes)))
        fleet.unpersist()

    # Spark refuses a checkpoint whose state has another schema.
    waiting = key_state.event_schema(
        Recipe({}, [], str, TimeKind.NUMBER, [], []), "string", "string"
    )
    yield from under("A key's state in a checkpoint", [key_state.SCHEMA])
    yield from under("Its waiting events", (f"{it.name} {it.type}" for it in waiting))


def listing(spark):
    command = ".venv-spark/bin/python -m tests.spark.surface"
    return Listing(Path(__file__).with_name("surface.txt"), command, lambda: describe(spark))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        session = open_session("local[1]", Path(scratch), {})
        try:
            listing(session).main()
        finally:
            session.stop()

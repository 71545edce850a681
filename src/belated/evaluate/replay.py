"""`belated.replay`: from a recorded stream to predictions and metrics."""

import os
from collections.abc import Iterable, Sequence
from datetime import timedelta

from belated.core.label import Label
from belated.engine.model import Horizons, Model
from belated.engine.settings import SpillSettings, StreamSpec
from belated.evaluate.decisions.options import CostSpec, Decisions
from belated.evaluate.models import Learners, ModelOptions, listed_classes, named_learners
from belated.evaluate.plan import Outputs, Plan
from belated.evaluate.reading.columns import Columns
from belated.evaluate.result import ReplayResult
from belated.evaluate.run import run
from belated.evaluate.simulation.delays import DelaySpec, Simulation
from belated.evaluate.simulation.swap import SwapSpec, parse_swaps
from belated.io.layout import Layout
from belated.io.read import Source
from belated.io.values.conventions import Conventions, MissingSpec, TimeFormatSpec


def replay(
    frame_or_path: Source,
    label: str = "label",
    id: str | None = None,
    event_time: str | None = None,
    label_time: str | None = None,
    learner: Learners = "auto",
    *,
    labels: Source | None = None,
    feature_time: str | None = None,
    censor_time: str | None = None,
    weight: str | None = None,
    ignore: str | Sequence[str] = (),
    known_ahead: str | Sequence[str] = (),
    skip_untimed: bool = False,
    key: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: MissingSpec = (),
    time_format: TimeFormatSpec = (),
    time_zone: str | None = None,
    delay: DelaySpec | None = None,
    label_rate: float = 1.0,
    late_features: float = 0.0,
    swap: SwapSpec | None = None,
    memory: str | int | None = None,
    timeout: str | float | timedelta | None = None,
    default_label: Label | float | None = None,
    classes: Iterable[Label] | None = None,
    categorical: str | Iterable[str] | None = None,
    text: str | Iterable[str] | None = None,
    entities: str | Iterable[str] | None = None,
    task: str | None = None,
    within: Horizons | None = None,
    quantiles: Iterable[float] | None = None,
    offset: str | None = None,
    spill: str | os.PathLike[str] | None = None,
    spill_limit: int | str | None = None,
    baseline: str | None = None,
    slice: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    review_budget: str | float | None = None,
    cost: CostSpec | None = None,
    seed: int = 0,
    resume: str | os.PathLike[str] | Model | None = None,
    save: str | os.PathLike[str] | None = None,
    predictions: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    keep_predictions: bool = True,
    progress: bool = False,
) -> ReplayResult:
    """Deliver a recorded stream in the order of its arrival, predicting each row as it comes.

    Args:
        frame_or_path: A file, glob or folder, or a polars, pandas or Arrow table.
        label: The column of classes, or of amounts; a row where it is empty never gets a label.
        id: The column that identifies a row. Rows that share an id are parts of one.
        event_time: The column of times at which rows happened. Without it, the clock counts rows.
            Any time may be in two columns, as in `"Date+Time"`.
        label_time: The column of times at which labels came; empty means never.
        learner: A learner, a River or scikit-learn estimator, or a list of them to compare.
        labels: A separate log of labels, joined by `id`.
        feature_time: The column of times at which features came; empty means never.
        censor_time: The column of times at which rows were censored, as by `Model.censor`; empty
            means never. With `labels`, it may be in either log.
        weight: The column of row weights.
        ignore: Columns that are not features.
        known_ahead: Features that are known before the label, and so get no warning of a leak.
        skip_untimed: Whether to skip and count rows with no event time, rather than refuse them.
        key: In a log of the service's events, the key whose events to take.
        format, encoding, separator, header, sheet: A file's layout, if it is not found out.
        decimal: `"dot"` or `"comma"`, for numbers such as 1,234 that could have either mark.
        missing: A value that stands for none, such as `-200`; a list; or a dict by column.
        time_format: For unclear times: an order (`"dmy"`), a unit (`"ms"`, `"serial"`, `"plain"`)
            or a pattern (`"%d/%m/%Y"`), or a dict of these by column.
        time_zone: The zone of times that have none, such as `"Europe/Berlin"`.
        delay: A simulated delay: `20`, `"2h"`, `"uniform:10,30"`, `"exp:2h"` or `"never"`, or a
            dict of these by class, with `"*"` for the other classes. Among amounts, 0 is a class.
        label_rate: The share of labels that arrive.
        late_features: The share of rows whose label comes first, and features after the delay.
        swap: A simulated replacement of features, such as `"50%"`, `9000` (a row) or
            `"50%:overlap=20,noise=0.3"`; or a list of them.
        memory, timeout, default_label: As for `Model`.
        classes: All the classes, read in the label column's type. Any other label is refused.
        categorical: The features that are codes, even where they are numbers.
        text, entities: As for `Model`: the columns of free text, and the ids whose history is kept.
        task, within, quantiles: As for `Model`. A duration needs no `label`: a row ends at its
            `label_time`.
        offset: The column of another model's answers, to start from. As for `Model`.
        spill, spill_limit: As for `Model`: a folder for the pending rows that do not fit.
        baseline: The column of another model's logged answers, to compare with. It is no feature.
        slice: Columns by whose values the figures are also given.
        keep: Columns to copy into the predictions, as the id is.
        review_budget: How many rows may be flagged: a share such as `"1%"`, or `"200/d"`.
        cost: What a miss and a false alarm cost, each a number or a column:
            `"missed=amount,false-alarm=5"`, or a dict of the two.
        seed: Seeds the simulation and any new model.
        resume: A model, or its file, to go on from. A `Model` is copied, not changed.
        save: Where to save the model.
        predictions: Where to write the predictions, as .parquet or .csv.
        report: Where to write a report, as one HTML file.
        keep_predictions: If False, the result's `predictions` has no lines, so that memory stays
            bounded however long the input is.
        progress: Whether to show a progress bar, if standard error is a terminal.

    >>> import polars as pl
    >>> frame = pl.DataFrame({"size": [1, 9, 2, 8] * 50, "label": ["small", "big"] * 100})
    >>> replay(frame, delay=10, learner="dogd").predictions["prediction"].tail(2).to_list()
    ['small', 'big']
    """
    stream = StreamSpec.asked(locals())
    SpillSettings.parse(spill, spill_limit)  # so that a bad one is refused before any reading
    on_disk = {"spill": spill, "spill_limit": spill_limit}
    plan = Plan(
        sources=[frame_or_path] if labels is None else [frame_or_path, labels],
        layout=Layout(format, encoding, separator, header, sheet),
        conventions=Conventions(decimal, missing, time_format, time_zone),
        columns=Columns(
            label="label" if label is None else str(label),
            id=_name(id),
            event_time=_name(event_time),
            label_time=_name(label_time),
            feature_time=_name(feature_time),
            censor_time=_name(censor_time),
            weight=_name(weight),
            ignore=_names(ignore),
            known_ahead=_names(known_ahead),
            skips_untimed=skip_untimed,
        ),
        simulation=Simulation(delay, label_rate, late_features, seed),
        swaps=parse_swaps(swap),
        settings=ModelOptions(
            memory, timeout, default_label, seed, listed_classes(classes), stream, on_disk
        ),
        # With `resume`, the default learner stands for whichever one was saved.
        learners={} if resume is not None and learner == "auto" else named_learners(learner),
        decisions=Decisions.parse(baseline, slice, keep, review_budget, cost),
        resume=resume,
        key=_name(key),
        outputs=Outputs.checked(save, predictions, report, [frame_or_path, labels], resume),
    )
    return run(plan, keep_predictions, progress)


def _name(given: object) -> str | None:
    """As text, since pandas numbers the columns of a table that has no header."""
    return None if given is None else str(given)


def _names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [*map(str, given)]

"""`belated replay`"""

from pathlib import Path
from typing import Annotated

import typer

from belated.cli import flags
from belated.cli.flags import option
from belated.cli.summary import print_replay
from belated.cli.terminal import print_json


def replay(
    file: flags.File,
    label: Annotated[str, option("COL", "The column to predict. Default: label.")] = "label",
    labels: Annotated[str | None, option("FILE2", "A separate label log; needs --id.")] = None,
    id: Annotated[str | None, option("COL", "The column that identifies a row.")] = None,
    event_time: Annotated[
        str | None,
        option("COL", "When each row happened; or Date+Time. Default: the clock counts rows."),
    ] = None,
    label_time: Annotated[
        str | None, option("COL", "When each label came, or row ended. Default: the event time.")
    ] = None,
    feature_time: Annotated[
        str | None, option("COL", "When each row's features came. Default: the event time.")
    ] = None,
    censor_time: Annotated[
        str | None,
        option("COL", "From when a row's label could no longer come. Empty means never."),
    ] = None,
    weight: Annotated[str | None, option("COL", "How much each row counts. Default: 1.")] = None,
    delay: Annotated[
        list[str] | None,
        option(
            "SPEC",
            "Simulate label delays: 20, 2h, uniform:10,30, exp:2h or never; "
            "per class, 'fraud=exp:30d;ok=never'. Repeatable.",
        ),
    ] = None,
    label_rate: Annotated[float, option("P", "The share of labels that come. Default: 1.")] = 1.0,
    late_features: Annotated[
        float,
        option("SHARE", "The share of rows whose label comes first, and features after --delay."),
    ] = 0.0,
    swap: Annotated[
        list[str] | None,
        option(
            "SPEC",
            "Simulate a replacement of features: at 50%, at row 9000, or "
            "'50%:overlap=20,noise=0.3,mix=tanh,columns=a+b'. Repeatable.",
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, option("COL", "A column that is not a feature. Repeatable.")
    ] = None,
    known_ahead: Annotated[
        list[str] | None,
        option("COL", "A feature known before the label, so no leak to warn of. Repeatable."),
    ] = None,
    skip_untimed: Annotated[
        bool, typer.Option("--skip-untimed", help="Skip and count rows with no event time.")
    ] = False,
    key: Annotated[
        str | None, option("K", "In a log of the service's events, take only this key's.")
    ] = None,
    learner: Annotated[
        list[str] | None,
        option("SPEC", "Such as lach:step=0.1. Repeat it to compare several. Default: auto."),
    ] = None,
    memory: flags.Memory = None,
    timeout: flags.Timeout = None,
    default_label: flags.DefaultLabel = None,
    classes: flags.Classes = None,
    categorical: flags.Categorical = None,
    text: flags.Text = None,
    entity: flags.Entity = None,
    task: flags.Task = None,
    within: flags.Within = None,
    quantiles: flags.Quantiles = None,
    offset: flags.Offset = None,
    spill: Annotated[
        Path | None, option("DIR", "For pending rows that do not fit in memory. Default: sample.")
    ] = None,
    spill_limit: Annotated[
        str | None, option("SIZE", "The most that they may take there. Default: 100GB.")
    ] = None,
    baseline: Annotated[
        str | None, option("COL", "Your present model's logged answer, to compare with.")
    ] = None,
    slice: Annotated[
        list[str] | None, option("COL", "Also give the figures by its values. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None, option("COL", "Copy it into the predictions. Repeatable.")
    ] = None,
    review_budget: Annotated[
        str | None, option("BUDGET", "How many rows may be flagged, such as 1% or 200/d.")
    ] = None,
    cost: Annotated[
        str | None, option("SPEC", "What errors cost, such as missed=amount,false-alarm=5.")
    ] = None,
    seed: Annotated[int, option("N", "Seeds the simulation and new models. Default: 0.")] = 0,
    predictions: Annotated[
        Path | None, option("OUT", "Write every prediction to a .parquet or .csv file.")
    ] = None,
    report: Annotated[Path | None, option("OUT.html", "Write a report, as one file.")] = None,
    save: Annotated[Path | None, option("MODEL", "Save the model at the end.")] = None,
    resume: Annotated[Path | None, option("MODEL", "Go on from a saved model.")] = None,
    format: flags.Format = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    sheet: flags.Sheet = None,
    decimal: flags.Decimal = None,
    missing: flags.Missing = None,
    time_format: flags.TimeFormat = None,
    time_zone: Annotated[
        str | None, option("ZONE", "Of times that have none, such as Europe/Berlin.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Predict and learn a recorded stream in the order it arrived."""
    from belated.evaluate.replay import replay

    result = replay(
        file,
        label=label,
        id=id,
        event_time=event_time,
        label_time=label_time,
        learner=learner or "auto",
        labels=labels,
        feature_time=feature_time,
        censor_time=censor_time,
        weight=weight,
        ignore=ignore or (),
        known_ahead=known_ahead or (),
        skip_untimed=skip_untimed,
        key=key,
        format=format,
        encoding=encoding,
        separator=separator,
        header=header,
        sheet=sheet,
        decimal=decimal,
        missing=missing or (),
        time_format=time_format or (),
        time_zone=time_zone,
        delay=delay or None,
        label_rate=label_rate,
        late_features=late_features,
        swap=swap,
        memory=memory,
        timeout=timeout,
        default_label=default_label,
        classes=flags.class_names(classes),
        categorical=categorical,
        text=text,
        entities=entity,
        **flags.questions(task, within, quantiles),
        offset=offset,
        spill=spill,
        spill_limit=spill_limit,
        baseline=baseline,
        slice=slice or (),
        keep=keep or (),
        review_budget=review_budget,
        cost=cost,
        seed=seed,
        resume=resume,
        save=save,
        predictions=predictions,
        report=report,
        keep_predictions=False,
        progress=True,
    )
    if as_json:
        found = {"rows": result.rows, "learners": result.metrics, "input": result.input}
        print_json(found | ({"decisions": result.decisions} if result.decisions else {}))
    else:
        print_replay(result)

"""`belated predict`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from belated.cli.terminal import inert


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, Parquet or JSON Lines.")],
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="Write to a .parquet or .csv file instead of printing."),
    ] = None,
) -> None:
    """Print a saved model's predictions as CSV, learning nothing."""
    from belated.engine.model import load
    from belated.evaluate.predict import predict_rows
    from belated.io.write import check_table_output, without_formulas, write_table

    if predictions is not None:
        predictions = check_table_output(predictions, "--predictions", [model, file])
    frame = predict_rows(load(model), file)
    if predictions is not None:
        write_table(frame, predictions)
        return
    text = without_formulas(frame).write_csv()
    sys.stdout.write("\n".join(map(inert, text.split("\n"))) if sys.stdout.isatty() else text)

"""`belated predict`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from belated.cli import flags
from belated.cli.flags import option
from belated.cli.saved import read_saved
from belated.cli.terminal import inert, write
from belated.core.errors import ConfigError


def predict(
    model: flags.SavedModel,
    file: flags.File,
    predictions: Annotated[
        Path | None, option("OUT", "Write to a .parquet or .csv file instead of printing.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each row's reasons and their contributions.")
    ] = False,
    top: Annotated[
        int | None, option("N", "With --explain: reasons for a row. Default: 5.", min=1, max=20)
    ] = None,
    of: Annotated[
        str | None, option("NAME", "With --explain: the class or horizon that they are for.")
    ] = None,
    format: flags.Format = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    sheet: flags.Sheet = None,
    decimal: flags.Decimal = None,
    missing: flags.Missing = None,
    time_format: flags.TimeFormat = None,
) -> None:
    """Print a saved model's predictions as CSV, learning nothing."""
    from belated.evaluate.predict import predict_rows
    from belated.io.layout import Layout
    from belated.io.values.conventions import Conventions
    from belated.io.write import as_csv, check_table_output, write_table

    if not explain and (top or of is not None):
        raise ConfigError("--top and --of are about reasons. Add --explain.")
    layout = Layout(format, encoding, separator, header, sheet)
    conventions = Conventions(decimal, missing or (), time_format or ())
    if predictions is not None:
        predictions = check_table_output(predictions, "--predictions", [model, file])
    frames = predict_rows(read_saved(model), file, layout, conventions, (top or 5) * explain, of)
    if predictions is not None:
        write_table(frames, predictions)
        return
    for text in as_csv(frames):
        write("\n".join(map(inert, text.split("\n"))) if sys.stdout.isatty() else text)

"""The arguments and flags that several commands share."""

import csv
from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, text: str, **limits: Any) -> Any:
    """An option whose help `text` states the default, since many defaults are None here."""
    return typer.Option(metavar=metavar, help=text, show_default=False, **limits)


def class_names(classes: str | None) -> list[str] | None:
    """The names in `--classes`, which is one line of CSV: a name with a comma goes in quotes."""
    if classes is None:
        return None
    cells = next(csv.reader([" ".join(classes.splitlines())], skipinitialspace=True))
    return [name for cell in cells if (name := cell.strip())]


def questions(task: str | None, within: list[str] | None, quantiles: str | None) -> dict[str, Any]:
    """Those three flags as keywords. Horizons, like levels, may have commas between them."""
    horizons = [part for given in within or () for part in given.split(",")]
    levels = None if quantiles is None else quantiles.split(",")
    return {"task": task, "within": horizons or None, "quantiles": levels}


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of tables.")]
SavedModel = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A saved model, or a state folder.")
]
State = Annotated[Path, option("DIR", "The folder that holds the journal and the models.")]

# A model's settings
Memory = Annotated[str | None, option("SIZE", "Each model's budget. Default: 256MB.")]
Timeout = Annotated[
    str | None, option("DURATION", "How long a row waits, such as 30d. Default: for ever.")
]
DefaultLabel = Annotated[str | None, option("Y", "The label of a row that times out.")]
Classes = Annotated[
    str | None, option("A,B", "All the classes; any other label is refused. Default: as they come.")
]
Categorical = Annotated[
    list[str] | None, option("COL", "A feature whose numbers are codes, such as zip. Repeatable.")
]
Text = Annotated[
    list[str] | None, option("COL", "A feature that is free text, such as a title. Repeatable.")
]
Entity = Annotated[
    list[str] | None,
    option("COL", "An id whose history is kept, such as card or card+terminal. Repeatable."),
]
Task = Annotated[
    str | None,
    option(
        "NAME", "classification; regression, for a number; or duration, the time until a row ends."
    ),
]
Within = Annotated[
    list[str] | None, option("DURATION", "Also give the chances by then, such as 7d. Repeatable.")
]
Quantiles = Annotated[
    str | None,
    option("P,Q", "The levels of a number's or a duration's quantiles. Default: 0.1,0.5,0.9."),
]
Offset = Annotated[
    str | None, option("COL", "Another model's answer, to start from: a probability or an amount.")
]

# How a table is read
File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, Parquet, JSON Lines, xlsx, ARFF or LIBSVM, plain or compressed; a glob; or - "
        "for standard input.",
    ),
]
Format = Annotated[
    str | None, option("NAME", "csv, tsv, parquet, jsonl, json, xlsx, arff or libsvm.")
]
Encoding = Annotated[str | None, option("NAME", "Of a text file, such as cp1250.")]
Separator = Annotated[str | None, option("CHAR", "Between cells, such as ';' or tab.")]
Header = Annotated[int | None, option("N", "The row of column names, from 1; 0 for none.")]
Sheet = Annotated[str | None, option("NAME", "The sheet of a workbook.")]
Decimal = Annotated[
    str | None, option("MARK", "dot or comma, for numbers such as 1,234 that could have either.")
]
Missing = Annotated[
    list[str] | None,
    option("VALUE", "Stands for no value, such as -200; in one column, COL=VALUE. Repeatable."),
]
TimeFormat = Annotated[
    list[str] | None,
    option(
        "FORMAT",
        "For unclear times: dmy, mdy or ymd; s, ms, us, ns, serial or plain; or a pattern such as "
        "%d/%m/%Y. In one column, COL=FORMAT. Repeatable.",
    ),
]

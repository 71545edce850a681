"""Output files: checked before a long run, and never left half written."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from belated.core.errors import ConfigError
from belated.core.files import replacing

_TABLE_SUFFIXES = (".parquet", ".csv")
_FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"


def check_output(path: str | os.PathLike[str], option: str, others: Iterable[object]) -> Path:
    """Refuse a path that cannot be written, or that is among the paths in `others`."""
    target = Path(path).expanduser()
    try:
        for other in others:
            if isinstance(other, str | os.PathLike) and _same(target, Path(other).expanduser()):
                raise ConfigError(f"{option} would overwrite {other}. Choose another path.")
        if target.exists() and not target.is_file():
            raise ConfigError(f"{option} is {target}, which is not a file. Give a file's path.")
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise _unwritable(target, error) from error
    return target


def check_table_output(path: str | os.PathLike[str], option: str, others: Iterable[object]) -> Path:
    if Path(path).suffix.lower() not in _TABLE_SUFFIXES:
        raise ConfigError(f"{option} is {path}. End it in {' or '.join(_TABLE_SUFFIXES)}.")
    return check_output(path, option, others)


def write_table(frame: pl.DataFrame, path: Path) -> None:
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            if path.suffix.lower() == ".csv":
                without_formulas(frame).write_csv(file)
            else:
                frame.write_parquet(file)
    except OSError as error:
        raise _unwritable(path, error) from error


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe before any text that a spreadsheet would run."""
    text = pl.col(pl.String)
    runs = text.str.contains(_FORMULA_START) & ~text.str.contains(_SIGNED_NUMBER)
    return frame.with_columns(pl.when(runs).then(text.str.replace("^", "'")).otherwise(text))


def _same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def _unwritable(path: Path, error: OSError) -> ConfigError:
    return ConfigError(
        f"{path} cannot be written: {error.strerror or error}. "
        "Choose a folder that exists and that you may write to."
    )

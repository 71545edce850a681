"""The files that a path, glob, folder or stream stands for."""

import glob
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import polars as pl

from belated.core.errors import InputError
from belated.io.formats.file import InputFile, unreadable

_COPIED_BYTES = 1 << 20
_HIDDEN = (".", "_", "~$")  # checksums, Spark's markers, Excel's locks
_WILDCARD = re.compile(r"[*?[]")
_LISTED = re.compile(r'"path"\s*:\s*"([^"]*)"')
_TABLE_LOGS = (
    "_delta_log",
    ".hoodie",
    "metadata/[v0-9]*.metadata.json*",
    "manifest/manifest-list-*",
)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_files(source: Any, name: str, scratch: Callable[[], Path]) -> tuple[str, list[InputFile]]:
    """A name for the whole input, and its files in order. What can be read once is copied."""
    if not isinstance(source, str | os.PathLike):
        return name, [_spooled(name, source, scratch())]
    if source == "-":
        name = "Standard input"
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError(f"{name} has no table. Pipe one in, or give a path.")
        return name, [_spooled(name, getattr(sys.stdin, "buffer", sys.stdin), scratch())]
    name = os.fspath(source)
    try:
        path = Path(name).expanduser()
        if name and path.is_dir():
            return name, _parts(path)
        if not path.exists() and _WILDCARD.search(name):
            return name, _matches(path)
        if path.is_file():
            return name, [InputFile(str(path), path)]
        pipe = path.open("rb")
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise unreadable(name, error) from error
    with pipe:
        return name, [_spooled(name, pipe, scratch())]


def _spooled(name: str, stream: IO[Any], path: Path) -> InputFile:
    with path.open("wb") as copy:
        while data := stream.read(_COPIED_BYTES):
            copy.write(data.encode(errors="replace") if isinstance(data, str) else data)
    return InputFile(name, path)


def _matches(pattern: Path) -> list[InputFile]:
    root = Path(*takewhile(lambda part: not _WILDCARD.search(part), pattern.parts))
    found = map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207 (may be absolute)
    asked = tuple(part[0] for part in pattern.relative_to(root).parts)
    if not (files := _data_files(root, found, tuple(set(_HIDDEN) - set(asked)))):
        raise InputError(f"No file matches {pattern}. Check the pattern.")
    return files


def _parts(folder: Path) -> list[InputFile]:
    files = _data_files(folder, folder.rglob("*"), _HIDDEN)
    strays = [file for file in files if not file.head.startswith(b"PAR1")]
    if strays or not files:
        cause = f"{strays[0].name} is not Parquet" if strays else "it holds no file"
        raise InputError(
            f"{folder} is a folder, but not one of Parquet parts: {cause}. "
            f"Choose its files with a pattern in quotes, such as '{folder / '*.csv'}'."
        )
    return files


def _data_files(root: Path, paths: Iterable[Path], hidden: tuple[str, ...]) -> list[InputFile]:
    """The files that hold committed rows, with the columns that their key=value folders spell."""
    files, partitions, committed = [], [], cache(_committed)
    for path in sorted(paths, key=_natural_order):
        *folders, name = parts = path.relative_to(root).parts
        is_own = name.startswith("_") and path.suffix not in ("", ".parquet")  # such as _old.csv
        if path.is_file() and not any(part.startswith(hidden) for part in parts[: -is_own or None]):
            lists = map(committed, (real := path.resolve()).parents)
            if all(its is None or _in_sink(real.as_posix()) in its for its in lists):
                files.append(InputFile(str(path), path))
                partitions.append(dict(unquote(its).split("=", 1) for its in folders if "=" in its))
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        texts = pl.Series([partition.get(key) for partition in partitions], dtype=pl.String)
        column = _typed(texts.replace(_NULL_PARTITION, None))
        for at, file in enumerate(files):
            file.partition[key] = column.slice(at, 1)
    return files


def _committed(folder: Path) -> set[str] | None:
    """The files that Spark lists, if the folder is a streaming sink."""
    if any(found for log in _TABLE_LOGS for found in folder.glob(log)):
        problem = "is a Delta, Hudi, Iceberg or Paimon table, whose files include deleted rows."
        raise InputError(f"{folder} {problem} Export it first.")
    if not (sink := folder / "_spark_metadata").is_dir():
        return None
    batches = (its for its in sink.iterdir() if re.fullmatch(r"\d+(\.compact)?", its.name))
    uris = (uri for batch in batches for uri in _LISTED.findall(batch.read_text("utf-8")))
    return {_in_sink(unquote(uri)) for uri in uris}


def _in_sink(path: str) -> str:
    """A part's name with its key=value folders, which stay the same when a sink is moved."""
    *folders, name = path.split("/")
    return "/".join([name, *takewhile(lambda folder: "=" in folder, reversed(folders))])


def _typed(texts: pl.Series) -> pl.Series:
    """One key's values in the first type that fits them all, as Spark reads them."""
    if texts.str.contains(r"^0\d{3,}$").any():  # such as a postcode
        return texts
    for column in (
        texts.cast(pl.Int64, strict=False),
        texts.str.extract(r"^-?\d{1,15}(\.\d+)?$", 0).cast(pl.Float64),
        texts.str.extract(r"^\d{4}-.*", 0).str.to_date("%F", strict=False),
        texts.str.extract(r"^\d{4}-.*", 0).str.to_datetime("%F %T%.f", strict=False),
    ):
        if column.null_count() == texts.null_count():
            return column
    return texts


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """An order in which day-2 comes before day-10."""
    pieces = re.split(r"([0-9]+)", str(path).casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], str(path)

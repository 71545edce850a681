"""A file's format: as the user says, or by its content, or else by its suffix."""

import re
from collections.abc import Callable, Iterator

from belated.core.errors import InputError
from belated.io.formats.arff import read_arff
from belated.io.formats.encoding import first_text
from belated.io.formats.file import InputFile
from belated.io.formats.grids.delimited import read_delimited
from belated.io.formats.grids.workbook import read_workbook
from belated.io.formats.json_lines import read_json
from belated.io.formats.libsvm import read_libsvm
from belated.io.formats.parquet import read_parquet
from belated.io.layout import Layout
from belated.io.table import Table

_READERS: dict[str, Callable[[InputFile, Layout, int], Iterator[Table]]] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "parquet": read_parquet,
    "jsonl": read_json,
    "json": read_json,
    "xlsx": read_workbook,
    "arff": read_arff,
    "libsvm": read_libsvm,
}
_SYNONYMS = {"pq": "parquet", "ndjson": "jsonl", "svm": "libsvm", "svmlight": "libsvm"}
_BINARY = {rb"PAR1[\x00-\x1f]": "parquet", rb"PK\x03\x04|\xd0\xcf\x11\xe0": "xlsx"}
_OTHERS = {
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it first",
    rb"ARROW1\0|FEA1\0": "an Arrow file. Save it as Parquet",
    rb"SQLite format 3\0": "a SQLite database. Export the table as CSV",
    rb"%PDF-": "a PDF document. Save the table as CSV",
    rb"(?i)\s*<(!doctype|html|\?xml|table[ >])": "a web page or XML. Save the table as CSV",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the file with git lfs pull",
}
_TEXT = {
    rb'\s*+(\[\s*+)?\{\s*+("[^"\n]*+"\s*+:|\})': "jsonl",
    rb"(?i)(\s*+%.*+)*+\s*+@(relation|attribute)\s": "arff",
    rb"(\s*+(#.*+|[-+.\d]++[ \t]*+\n))*+\s*+[-+]?[\w.]++(,\d++)*+[ \t]++"
    rb"((qid|\d++):[-+.\deE]++[ \t]*+)++(#|\n)": "libsvm",
}


def read_file(file: InputFile, layout: Layout, chunk_bytes: int) -> Iterator[Table]:
    name = layout.format or file.remembered(_format_of, layout)
    return _READERS[name](file, layout, chunk_bytes)


def _format_of(file: InputFile, layout: Layout) -> str:
    if problem := _match(_OTHERS, file.head):
        raise InputError(f"{file.name} is {problem}.")
    if found := _match(_BINARY, file.head):
        return found
    by_suffix = _SYNONYMS.get(file.suffix[1:], file.suffix[1:])
    if by_suffix not in _READERS or by_suffix == "xlsx":  # some exports give CSV that name
        by_suffix = "csv"
    if by_suffix == "parquet" or layout.separator:
        return by_suffix
    return _match(_TEXT, first_text(file, layout.encoding)) or by_suffix


def _match(formats: dict[bytes, str], start: bytes) -> str | None:
    return next((name for pattern, name in formats.items() if re.match(pattern, start)), None)

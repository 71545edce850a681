"""The separator and header of a delimited file, from its first lines."""

import re
from collections import Counter
from statistics import mode
from typing import NamedTuple

import numpy as np

from belated.core.errors import InputError, shown
from belated.io.formats.encoding import MAX_ROW_BYTES, Block, line_blocks
from belated.io.formats.file import InputFile
from belated.io.formats.grids.header import (
    SAMPLED_ROWS,
    Header,
    Row,
    find_header,
    is_comment,
    is_value,
)
from belated.io.formats.grids.records import Records, split_any
from belated.io.layout import Layout
from belated.io.table import row_error

_MAX_COLUMNS = 100_000
_SEPARATORS = ",;\t|"
_SAMPLED_BYTES = 1 << 18
_SAMPLED_CELLS = 200_000
_EXCEL_LINE = re.compile(rb'"?sep=([\t -!#-~])"?[,;\t ]*\n', re.IGNORECASE)


class Structure(NamedTuple):
    separator: str
    header: Header
    width: int  # the cells in most rows of data, which may end in spare separators
    start: int  # the line of the header, or else of the first row


def sniff(file: InputFile, layout: Layout) -> Structure:
    separator = layout.separator or ("\t" if layout.format == "tsv" else None)
    sample = _sample(file, layout.encoding, 1)
    if stated := _EXCEL_LINE.match(sample.text):
        separator = separator or stated[1].decode()
    if layout.header or stated:
        sample = _sample(file, layout.encoding, layout.header or sample.line + 1)
    separator = separator or _separator(file, sample)
    rows = _rows(file, sample, separator)
    header = find_header(file, rows, layout.header)
    width = mode(
        [len(row.cells) for row in rows if row.line >= header.first_line] or [len(header.names)]
    )
    return Structure(separator, header, width, header.line or header.first_line)


def lines_from(block: Block, line: int) -> Block:
    if line <= block.line:
        return block
    return Block(b"".join(block.text.split(b"\n", line - block.line)[line - block.line :]), line)


def quote_error(file: InputFile, line: int) -> InputError:
    remedy = "Put quotes around the whole cell, and double those inside it."
    return row_error(file.name, line, f"the quotes do not pair up. {remedy}")


def _sample(file: InputFile, encoding: str | None, line: int) -> Block:
    """Enough lines to hold a title, a header and some rows, however wide."""
    text = b""
    for block in line_blocks(file, encoding, 1 << 16):
        text += lines_from(block, line).text
        if not text.strip(b"\n"):
            text, line = b"", line + len(text)
        is_enough = len(text) > _SAMPLED_BYTES or text.count(b"\n") > 2 * SAMPLED_ROWS
        if len(text) > MAX_ROW_BYTES // 2 or (is_enough and text.count(b"\n") > 8):
            break
    return Block(b"".join(text.splitlines(keepends=True)[: 5 * SAMPLED_ROWS]), line)


def _rows(file: InputFile, sample: Block, separator: str, strict: bool = True) -> list[Row]:
    """The first rows that are not blank. A title need not keep to the rules of quoting."""
    rows: list[Row] = []
    for _ in range(4):
        records = split_any(sample, separator)
        rows += _listed(file, records)
        if not records.rest.text or any(len(row.cells) > 1 for row in rows):
            break
        line, _, after = records.rest.text.partition(b"\n")
        if strict and separator.encode() in line and not line.startswith(b"#"):
            raise quote_error(file, records.rest.line)
        rows.append(Row(records.rest.line, [line.decode().strip()]))
        sample = Block(after, records.rest.line + 1)
    return rows


def _listed(file: InputFile, records: Records) -> list[Row]:
    chosen = np.flatnonzero(records.filled)[:SAMPLED_ROWS]
    if (widest := int(records.counts[chosen].max(initial=1))) > _MAX_COLUMNS:
        raise InputError(
            f"{file.name} has {widest:,} columns, and the limit is {_MAX_COLUMNS:,}. "
            "Save so wide a table as LIBSVM."
        )
    cells = records.cells.fill_null("").str.strip_chars()
    return [
        Row(int(records.lines[at]), cells.slice(records.starts[at], records.counts[at]).to_list())
        for at in chosen[: max(3, _SAMPLED_CELLS // widest)]
    ]


def _separator(file: InputFile, sample: Block) -> str:
    """The separator that gives most rows the same length, and then leaves the cleanest cells."""
    present = [separator for separator in _SEPARATORS if separator.encode() in sample.text]
    if len(present) < 2:
        return "".join(present) or ","
    scores = {mark: _score(_rows(file, sample, mark, strict=False)) for mark in present}
    best, second = sorted(present, key=scores.__getitem__, reverse=True)[:2]
    if scores[best] == scores[second] and scores[best][0]:
        raise InputError(
            f"{file.name} may be separated by {shown(best)} or by {shown(second)}. "
            "Say which with --separator."
        )
    return best


def _score(rows: list[Row]) -> tuple[int, float]:
    rows = [row for row in rows if not is_comment(row)] or rows
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return 0, 0.0
    width, fitting = widths.most_common(1)[0]
    cells = [cell for row in rows if len(row.cells) == width for cell in row.cells]
    clean = sum(is_value(cell) or not re.search(r"[;\t|]|,\S", cell) for cell in cells)
    return fitting, clean / len(cells)

"""What fastexcel does not tell of an xlsx sheet: its merged cells, and its size before loading."""

import io
import posixpath
import re
import zipfile
from typing import IO, TypeAlias
from xml.etree import ElementTree

from belated.core.errors import InputError, shown

_MAX_CELLS = 50_000_000  # loading takes 32 bytes for each, even an empty one
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
# The size that a sheet declares may be absent or wrong, and counts cells that have only a format.
_FILLED = re.compile(rb"""\sr=["']([A-Za-z]{1,9})(\d{1,19})["'][^<>]*+(?<!/)>""")
_LONGEST_TAG = 1 << 10

Merge: TypeAlias = tuple[int, range]  # its first column and its rows, counting from 0


def merged_cells(source: str, content: bytes) -> dict[str, list[Merge]]:
    """Each sheet's merged cells. Refuses a sheet that is too large to load."""
    if not content.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = _parts(archive) if "xl/workbook.xml" in archive.namelist() else {}
        return {sheet: _scan(source, sheet, archive.open(part)) for sheet, part in parts.items()}


def _scan(source: str, sheet: str, xml: IO[bytes]) -> list[Merge]:
    merged, width, height, held = [], 0, 0, b""
    while piece := xml.read(1 << 20):
        text, _, held = (held[:_LONGEST_TAG] + piece).rpartition(b"<")
        for left, top, bottom in _MERGE.findall(text):
            merged.append((_column(left), range(int(top) - 1, int(bottom))))
        if cells := _FILLED.findall(text):
            columns, rows = map(set, zip(*cells, strict=True))
            width = max(width, 1 + max(map(_column, columns)))
            height = max(height, *map(int, rows))
    if width * height > _MAX_CELLS:
        raise InputError(
            f"{source}: the sheet {shown(sheet)} spans more than {_MAX_CELLS:,} cells. "
            "Delete any stray cells far from the table, or save it as CSV."
        )
    return merged


def _parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where each sheet's XML is."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: posixpath.join("xl", link.attrib["Target"]) for link in links}
    return {
        entry.attrib["name"]: targets[value].lstrip("/")
        for entry in book.iterfind(".//{*}sheet")
        for attribute, value in entry.attrib.items()
        if attribute.endswith("}id") and value in targets
    }


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(reversed(letters.upper()))) - 1

"""The attributes that an ARFF file declares, and its way of quoting."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from belated.core.errors import InputError, shown
from belated.io.table import row_error

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_VALUE = re.compile(rf"\s*+((?:\d++\s++)?(?:{QUOTED})\s*+|[^,]*+),")  # with its index, if sparse
_ATTRIBUTE = re.compile(rf"@attribute\s++({QUOTED}|[^\s{{]++)\s*+(\{{.*\}}|\w++)\s*+(.*)", re.I)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# Java's date fields as strptime's: by their letter, unless their length matters.
_DATE_FIELDS = dict(zip("yMdDEHhmsSazZX", "YmdjaHIMSfpzzz", strict=True))
_DATE_FIELDS |= {"yy": "y", "MMM": "b", "MMMM": "B", "EEEE": "A"}


class Attribute(NamedTuple):
    name: str
    kind: str  # numeric, nominal, string or date
    values: tuple[str, ...] = ()  # the values of a nominal attribute
    date_format: str = ""  # for strptime; empty for ISO 8601


def attributes_of(source: str, lines: Iterator[tuple[int, str]]) -> list[Attribute]:
    """The declared attributes. Consumes the lines up to @data."""
    declarations: list[tuple[int, list[str]]] = []
    for number, line in lines:
        if line.lower() == "@data":
            break
        if line.startswith("@") or not declarations:
            declarations.append((number, []))
        declarations[-1][1].append(line)  # Weka takes a line break for a space
    else:
        raise InputError(f"{source} has no @data line, so it is cut short or not ARFF. Check it.")
    attributes = []
    for number, parts in declarations:
        try:
            if not parts[0].lower().startswith("@relation"):
                attributes.append(_attribute(" ".join(parts)))
        except ValueError as error:
            raise row_error(source, number, str(error)) from error
    return attributes


def split_values(text: str) -> list[str]:
    """The values with their quotes, as a quoted '?' is not a missing value."""
    has_quotes = "'" in text or '"' in text
    return list(map(str.strip, _VALUE.findall(text + ",") if has_quotes else text.split(",")))


def unquoted(value: str) -> str:
    if not value.startswith(("'", '"')):
        return value
    if not re.fullmatch(QUOTED, value):
        raise ValueError("the quotes do not pair up. Put a backslash before those inside a value.")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _attribute(line: str) -> Attribute:
    found = _ATTRIBUTE.fullmatch(line)
    if found is None:
        raise ValueError(f"{shown(line)} declares no attribute. Write: @attribute NAME TYPE")
    name, declared = unquoted(found[1]).strip(), found[2]
    if declared.startswith("{"):
        values = dict.fromkeys(map(unquoted, split_values(declared[1:-1])))
        return Attribute(name, "nominal", tuple(values))
    kind = "numeric" if declared.lower() in ("real", "integer") else declared.lower()
    if kind not in ("numeric", "string", "date"):
        raise ValueError(
            f"the type {shown(declared)} cannot be read. Use numeric, string, date or {{a, b}}."
        )
    return Attribute(name, kind, (), _date_format(unquoted(found[3])) if kind == "date" else "")


def _date_format(java: str) -> str:
    def translated(part: re.Match[str]) -> str:
        if part[0].startswith("'"):
            return part[0][1:-1] or "'"
        if field := _DATE_FIELDS.get(part[0][:4]) or _DATE_FIELDS.get(part[1]):
            return f"%{field}"
        raise ValueError(f"the date format {shown(java)} cannot be read. Use ISO 8601 dates.")

    return re.sub(r"'[^']*+'|([a-zA-Z])\1*+", translated, java.replace("%", "%%"))

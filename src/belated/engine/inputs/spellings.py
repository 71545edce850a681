"""One value's text by a column's rule: the twin, for single events, of the readers in `io.values`.

Polars takes milliseconds to read one date. The patterns are the readers' own, and a property test
holds the two together.
"""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import cast

import numpy as np
import polars as pl

from belated.core.errors import InputError, InputWarning, shown
from belated.core.label import Label
from belated.core.values import ColumnRule, IdRule, plain_id
from belated.engine.inputs.hashes import MAX_ID_LENGTH, id_hash
from belated.engine.inputs.labels import MAX_LABEL_LENGTH
from belated.engine.inputs.single import as_number
from belated.io.values import cells, dates, features, ids, numbers, timestamps
from belated.io.values.conventions import ORDERS, OwnMissing
from belated.io.values.labels import read_spelling, unify

_REMEMBERED, _SHORT = 1 << 14, 64  # spellings, and the characters of one
_DAY, _EPOCH = 86_400, date(1970, 1, 1).toordinal()


def _compiled(pattern: str) -> re.Pattern[str]:
    """One of polars' patterns. `_number` makes a dollar of every currency's sign."""
    pattern = re.sub(r"\$$", r"\\Z", pattern.replace("(?<", "(?P<"))
    return re.compile(pattern.replace(r"\p{Sc}", r"\$"))


_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.ASCII | re.I)
_DIGIT = re.compile(r"[0-9]|[^\0-\x7f]")  # or anything that may be a digit in another form
_FORMULA, _WHOLE_FLOAT = _compiled(cells.TEXT_FORMULA), _compiled(features.WHOLE_FLOAT)
_PARTS, _ADDRESS = _compiled(numbers.PARTS), _compiled(numbers.NETWORK_ADDRESS)
_DIGITS = {mark: _compiled(pattern) for mark, pattern in numbers.DIGITS.items()}
_SIGNS = str.maketrans(numbers.PLAIN_SIGNS)
_MAY_BE_A_TIME, _MOMENT = _compiled(features.MAY_BE_A_TIME), _compiled(timestamps.MOMENT)
_CLOCK = _compiled(timestamps.CLOCK)
_RESPELLINGS = {
    _compiled(old): new.replace("$", "\\") for old, new in timestamps.RESPELLINGS.items()
}
_VERSION, _PADDED = _compiled(dates.VERSION), _compiled(dates.PADDED_AS_A_DATE)
_INTEGER, _UUID, _ROUNDED = map(_compiled, (ids.INTEGER, ids.UUID, ids.ROUNDED))
# Python alone takes the four ASCII separators for spaces.
_SPACES = "".join(it for it in map(chr, range(0x3001)) if it.isspace() and not "\x1c" <= it < " ")
_LONGEST_VALUE = 200  # characters. Python's patterns take more than linear time.


class _Stray(float):
    """Read by another decimal mark or order than its column's, as no other reading exists."""


def read_cell(name: str, rule: ColumnRule, cell: str) -> float | str | None:
    try:
        value = (_remembered if len(cell) <= _SHORT else _read_cell)(rule, cell)
    except InputError as error:
        raise InputError(f"The feature {shown(name)} is {shown(cell)}, which {error}") from None
    if type(value) is _Stray:
        _warn_of_stray(name)
        return float(value)
    return value


def _warn_of_stray(name: str) -> None:
    warnings.warn(
        f"Some values of {shown(name)} have another decimal mark or order of dates than the "
        "model's. Those that allow both are read the model's way. Write them as in its "
        "first file, or give belated predict --decimal or --time-format.",
        InputWarning,
        stacklevel=3,
    )


def read_label(rule: ColumnRule, label: object, classes: Sequence[Label]) -> object:
    """What cannot be a label at all comes back as it is, to be refused."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str):
        is_usable = len(label) <= MAX_LABEL_LENGTH
    else:
        is_number = isinstance(label, int | float) or (
            isinstance(label, Decimal) and label.is_finite()
        )
        is_usable = is_number and abs(cast(float, label)) < 2**64
    return _class_of(rule, label, tuple(classes), *map(type, classes[:1])) if is_usable else label


def read_amount(rule: ColumnRule, label: object) -> object:
    """What is no number comes back as it is, to be refused."""
    amount = label
    if isinstance(label, str) and len(word := _tidy(label)) <= _LONGEST_VALUE:
        if (lower := word.lower()) in rule.missing_words or lower in cells.MISSING:
            return None
        try:
            number = features.TRUTH.get(lower, _number(rule, word))
        except InputError as error:
            raise InputError(f"The label is {shown(label)}, which {error}") from None
        if number is None and _PLAIN.fullmatch(word) and not rule.has_both_marks:  # such as "5."
            number = float(word)
        if type(number) is _Stray:
            _warn_of_stray("label")
        amount = label if number is None else float(number)
    is_number = isinstance(amount, Real | Decimal)
    return None if is_number and as_number("label", amount) in rule.missing_numbers else amount


def hash_id(rule: IdRule, id: object) -> int:
    id = plain_id(id)
    if isinstance(id, int):
        if (not rule.width and -(2**63) <= id < 2**63) or abs(id) >= 10**MAX_ID_LENGTH:
            return id_hash(id)
        id = str(id)
    if len(id) > MAX_ID_LENGTH:
        return id_hash(id)  # refuses it
    if rule.is_text:
        if (id := _tidy(id)).lower() in cells.MISSING:
            raise InputError(f"The id {shown(id)} stands for a missing value. Give each row one.")
        if _ROUNDED.match(id):
            raise InputError(f"The id {shown(id)} has been rounded. Send it in full, as text.")
    if (found := _INTEGER.match(id)) and -(2**63) <= (number := int(found[1])) < 2**63:
        is_short = number >= 0 and len(found[1]) < rule.width
        return id_hash(found[1].zfill(rule.width) if is_short else number)
    return id_hash(id.replace("-", "").lower() if _UUID.match(id) else id)


@lru_cache(1024, typed=True)
def _class_of(rule: ColumnRule, label: Label, classes: tuple[Label, ...], *_: type) -> object:
    """The last argument tells the classes (0, 1) from (False, True)."""
    read = read_spelling(label, rule.is_text)
    if read is None or OwnMissing(rule.missing_words, rule.missing_numbers).holds(label, read):
        return None
    if isinstance(read, float) or not rule.is_text:
        return read
    (unified,) = unify([read], classes)
    is_stray = isinstance(unified, str) and not isinstance(label, str) and unified not in classes
    return read if is_stray else unified  # which is then refused for its type


def _tidy(cell: str) -> str:
    cell = cell.strip(_SPACES)
    if cell.startswith("=") and (found := _FORMULA.match(cell)):
        cell = found[1]
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\u202f", " ")


def _read_cell(rule: ColumnRule, cell: str) -> float | str | None:
    value: float | str | None
    if (
        not rule.is_categorical
        and _PLAIN.fullmatch(cell)
        and (rule.decimal != "," or "." not in cell)
    ):
        value = float(cell)
    else:
        word = _tidy(cell)
        lower = word.lower()
        if lower in rule.missing_words:
            return None
        if lower in cells.MISSING and not (rule.na_is_code and word == "NA"):
            return None
        if rule.is_categorical:
            word = lower if lower in features.TRUTH else _WHOLE_FLOAT.sub(r"\1", word)
            return None if word in rule.missing_words else word
        value = features.TRUTH.get(lower)
        if value is None and len(word) <= _LONGEST_VALUE and _DIGIT.search(word):
            value = _number(rule, word)
            if value is None and _MAY_BE_A_TIME.search(word):
                value = _time(rule, word)
        if value is None:
            return word
    return None if value in rule.missing_numbers else value


_remembered = lru_cache(_REMEMBERED)(_read_cell)


def _number(rule: ColumnRule, word: str) -> float | None:
    text = word
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
        text = "".join("$" if unicodedata.category(it) == "Sc" else it for it in text)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    if (parts := _PARTS.match(text)) is None:
        return None
    mark = rule.decimal or "."
    number, other = _by_mark(parts, mark), _by_mark(parts, "," if mark == "." else ".")
    if number is not None:
        if (
            not rule.decimal
            and "," in text
            and other not in (None, number)
            and rule.kind == "number"
        ):
            raise InputError(
                "could have a decimal mark or a thousands separator. Give a plain number, or name "
                "the mark with --decimal."
            )
        return number
    if other is None or rule.has_both_marks or _ADDRESS.match(word):
        return None
    return _Stray(other) if rule.decimal else other


def _by_mark(parts: re.Match[str], mark: str) -> float | None:
    signs = parts["sign"] + (parts["inner_sign"] or "") + parts["last_sign"]
    if len(signs) > 1 or not _DIGITS[mark].match(digits := parts["digits"]):
        return None
    plain = digits.replace("," if mark == "." else ".", "").replace(" ", "").replace("'", "")
    exponent = int(parts["exponent"] or 0) - 2 * bool(parts["percent"])
    return float(f"{signs}{plain.replace(',', '.')}e{exponent}")


def _time(rule: ColumnRule, word: str) -> float | None:
    if rule.date_pattern:
        micros = timestamps.by_pattern(pl.Series([word]), rule.date_pattern).micros[0]
        if micros is not None:
            return float(micros) / 1e6
    if ":" in word and (clock := _CLOCK.fullmatch(word.lower())):
        return None if (micros := _into_day(clock)) is None else micros / 1e6
    text = unicodedata.normalize("NFKC", word).lower()
    for spelling, usual in _RESPELLINGS.items():
        text = spelling.sub(usual, text, 1)
    if (parts := _MOMENT.match(text)) is None:
        return None
    into_day, offset = _into_day(parts), _offset(parts)
    a, b, c = parts["a"], parts["b"], parts["c"]
    days = dict(zip(ORDERS, (_day(c, b, a), _day(c, a, b), _day(a, b, c)), strict=True))
    possible = [day for day in days.values() if day is not None]
    if not possible or into_day is None or offset is None:
        return None
    order, is_version = rule.date_order, _VERSION.match(word) and not _PADDED.match(word)
    is_stray = False
    if len(a) > 2 or len(b) > 2 or (possible.count(possible[0]) == 3 and not is_version):
        day = possible[0]
    elif order == dates.NO_ORDER or (not order and rule.kind == "category"):
        return None
    elif order and (chosen := days[order]) is not None:
        day = chosen
    elif not order and is_version and rule.kind != "date":
        return None
    elif len({*possible}) == 1 or (days["dmy"] is not None and parts["joint"].startswith(".")):
        day, is_stray = possible[0], bool(order)
    else:
        raise InputError(
            "could have the day, the month or the year first. Write it like 2024-01-31, or give "
            "its order with --time-format."
        )
    seconds = float((day * _DAY - offset) * 10**6 + into_day) / 1e6
    return _Stray(seconds) if is_stray else seconds


def _day(year: str, month: str, day: str) -> int | None:
    """Days since 1970, if there is such a day."""
    if not (year.isdigit() and day.isdigit() and len(day) <= 2):
        return None
    full = int(year)
    if len(year) == 2:
        full += 2000 if full <= timestamps.LAST_SHORT_YEAR else 1900
    number = int(month) if month.isdigit() and len(month) <= 2 else timestamps.MONTHS.get(month, 0)
    try:
        return date(full, number, int(day)).toordinal() - _EPOCH if full >= 1000 else None
    except ValueError:
        return None


def _into_day(parts: re.Match[str]) -> int | None:
    """Microseconds since midnight."""
    hour, minute, second = (int(parts[part] or 0) for part in ("hour", "minute", "second"))
    if parts["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (parts["half"] == "p")
    seconds = hour * 3600 + minute * 60 + second
    if minute >= 60 or second > 60 or seconds > _DAY:
        return None
    return seconds * 10**6 + int((parts["fraction"] or "").ljust(6, "0")[:6])


def _offset(parts: re.Match[str]) -> int | None:
    """The zone's, in seconds."""
    if parts["sign"]:
        return int(parts["sign"] + "60") * (int(parts["hours"]) * 60 + int(parts["minutes"] or 0))
    hours = timestamps.ZONES.get(parts["zone"] or "utc")
    return None if hours is None else hours * 3600

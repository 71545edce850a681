"""Dates and times of day in their usual spellings, as microseconds since 1970."""

import re
from typing import NamedTuple

import polars as pl

from belated.io.values.cells import blank_out, nulls

_MONTH_NAMES = "january february march april may june july august september october november"
MONTHS = {
    name[:length]: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for length in (3, 4, len(name))
}
# In hours. Names that several zones share, such as CST, IST and BST, are left out.
ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
ZONES |= {"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
RESPELLINGS = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+": "",
    r"^([a-z]+ +\d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$": "$1 $3 $2",  # jan 31 12:00:00 2024
    r"^(\d{4})(\d\d)(\d\d)[t _-](\d\d):?(\d\d):?(\d\d)": "$1-$2-$3 $4:$5:$6",
    r"^(\d{4}-\d\d-\d\d)[t _-](\d\d)[-.](\d\d)[-.](\d\d)": "$1 $2:$3:$4",
    r"^(\d\d)([a-z]{3})(\d{4})": "$1-$2-$3",  # 31jan2024
    r"^(\d{4})[-/](\d\d)$": "$1-$2-1",
    r"^([a-z]+|\d\d?)[ /-](\d{4})$": "$2-$1-1",
}
CLOCK = (
    r"(?<hour>[0-9]{1,2})(?:[:.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2})"
    r"(?:[.,](?<fraction>[0-9]{1,9}))?)?)? ?(?:(?<half>[ap])\.?m\.?)?"
)
MOMENT = (
    r"^(?<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<joint>[-/.]|\.? +)"
    r"(?<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.]|[.,]? +)(?<c>[0-9]{4}|[0-9]{1,2})"
    rf"(?:(?:[t_:]|,? +(?:at )?){CLOCK} ?(?<zone>z|[a-z]{{3,4}})? ?"
    r"(?:(?<sign>[+-])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?(?: ?[\[(]?[a-z][^:]*)?)?)?$"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?)?")
_YEAR_1000 = -30_610_224_000_000_000
_FARTHEST = 10**18  # some 30,000 years from 1970; polars panics well beyond that
LAST_SHORT_YEAR = 68  # 68 is 2068 and 69 is 1969, as in POSIX
_SECOND = 1_000_000


class Timestamps(NamedTuple):
    micros: pl.Series  # null for what is no date; in UTC where there is a zone
    has_zone: pl.Series


def by_pattern(cells: pl.Series, pattern: str) -> Timestamps:
    parsed = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    micros = parsed.to_physical()
    micros = blank_out(micros, micros < _YEAR_1000)  # %Y takes 03-04-05 for the year 3
    is_zoned = getattr(parsed.dtype, "time_zone", None) is not None or pattern.endswith("Z")
    return Timestamps(micros, micros.is_not_null() & is_zoned)


def like_the_first(cells: pl.Series) -> Timestamps:
    """The quick way: if the first cell is an ISO date, all cells of the same shape."""
    found = _ISO.fullmatch(cells.first(ignore_nulls=True) or "")  # type: ignore[arg-type]
    if found is None:
        return Timestamps(nulls(len(cells), pl.Int64), pl.repeat(False, len(cells), eager=True))
    clock = f"{found[1]}%H:%M:%S%.f" if found[1] else ""
    return by_pattern(cells, "%Y-%m-%d" + clock + {None: "", "Z": "Z"}.get(found[2], "%#z"))


def readings(words: pl.Series) -> pl.DataFrame:
    """Each word read as "dmy", "mdy" and "ymd", with "has_zone" and "is_dotted".

    The three agree where the spelling leaves no doubt, as a leading year or a month's name does.
    """
    words = words.str.normalize("NFKC").str.to_lowercase()
    for spelling, usual in RESPELLINGS.items():
        words = words.str.replace(spelling, usual)
    parts = words.str.extract_groups(MOMENT).struct.unnest()
    parts = parts.with_columns(into_day=_clock() - _offset())
    dates = parts.with_columns(
        dmy=_date("c", "b", "a"), mdy=_date("c", "a", "b"), ymd=_date("a", "b", "c")
    )
    a, b = pl.col("a"), pl.col("b")
    is_plain = (a.str.len_bytes() > 2) | (b.str.len_bytes() > 2)
    only = pl.coalesce("dmy", "mdy", "ymd")
    return dates.select(
        *(
            (pl.when(is_plain).then(only).otherwise(order) + pl.col("into_day")).alias(order)
            for order in ("dmy", "mdy", "ymd")
        ),
        has_zone=pl.col("zone").is_not_null() | pl.col("sign").is_not_null(),
        is_dotted=pl.col("joint").str.starts_with("."),
    )


def times_of_day(words: pl.Series) -> pl.Series:
    """Seconds since midnight for words such as 18:00 and 6:00 PM; null for others."""
    words = blank_out(words, ~words.str.contains(":", literal=True))
    parts = words.str.to_lowercase().str.extract_groups(f"^{CLOCK}$").struct.unnest()
    micros = parts.select(pl.when(pl.col("hour").is_not_null()).then(_clock())).to_series()
    return in_seconds(micros)


def in_seconds(micros: pl.Series) -> pl.Series:
    # NumPy divides exactly, as datetime.timestamp does; polars multiplies by the reciprocal.
    return pl.Series(micros.to_numpy() / _SECOND, nan_to_null=True)


def from_zone(micros: pl.Series, zone: str) -> pl.Series:
    """Local times in UTC. In an hour that comes twice, the first; null in one that is skipped."""
    local = blank_out(micros, ~micros.is_between(-_FARTHEST, _FARTHEST)).cast(pl.Datetime("us"))
    return local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").to_physical()


def midnight(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    """The start of a day in microseconds; null where there is no such day."""
    is_usable = year.is_between(1000, 9999) & month.is_between(1, 12) & day.is_between(1, 31)
    year, month = (pl.when(is_usable).then(its).otherwise(1) for its in (year, month))
    first = pl.date(year, month, 1)
    exists = is_usable & (day <= first.dt.days_in_month())
    return pl.when(exists).then((first.cast(pl.Int64) + day - 1) * (86_400 * _SECOND))


def _whole(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)


def _short(part: str) -> pl.Expr:
    return pl.when(pl.col(part).str.len_bytes() <= 2).then(_whole(part))


def _date(year: str, month: str, day: str) -> pl.Expr:
    digits, number = pl.col(year).str.len_bytes(), _whole(year)
    century = pl.when(number <= LAST_SHORT_YEAR).then(2000).otherwise(1900)
    named = pl.col(month).replace_strict(MONTHS, default=None, return_dtype=pl.Int64)
    return midnight(
        pl.when(digits == 2).then(century + number).otherwise(number),
        pl.coalesce(_short(month), named),
        _short(day),
    )


def _clock() -> pl.Expr:
    hour, minute, second = (_whole(part).fill_null(0) for part in ("hour", "minute", "second"))
    half = pl.col("half")
    in_half = pl.when(hour <= 12).then(hour % 12 + 12 * (half == "p").cast(pl.Int64))
    seconds = pl.when(half.is_null()).then(hour).otherwise(in_half) * 3600 + minute * 60 + second
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    exists = (minute < 60) & (second <= 60) & (seconds <= 86_400)
    return pl.when(exists).then(seconds * _SECOND + fraction)


def _offset() -> pl.Expr:
    named = pl.col("zone").fill_null("utc").replace_strict(ZONES, default=None) * 60
    minutes = _whole("hours") * 60 + _whole("minutes").fill_null(0)
    signed = pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes)
    return pl.coalesce(signed, named) * (60 * _SECOND)

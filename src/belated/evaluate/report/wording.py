"""Names and figures as they stand in the report's sentences and tables."""

import unicodedata
from collections.abc import Sequence

from belated.evaluate.report.intervals import Interval

DURATION_SCORES = {
    "brier": "Brier",
    "concordance": "Concordance",
    "calibration_error": "Calibration error",
}
KAPLAN_MEIER = "(Kaplan-Meier)"
NOTHING_SCORED = "no row was both answered and labelled"
SAMPLED = (
    "The pending rows did not all fit in memory, so these figures are estimates from a weighted "
    "random sample of them. For exact ones, raise --memory or give --spill."
)

# Unicode's isolates keep a name's direction of writing to itself, and the page styles their text.
NAME_START, NAME_END = "\u2068", "\u2069"
_DIRECTION_MARKS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_LONGEST_NAME = 120  # enough for a learner with several options
_UNITS = {"days": (86_400, 2), "h": (3600, 2), "min": (60, 2), "s": (1, 1), "ms": (1e-3, 0)}


def legible(text: object, longest: int | None = _LONGEST_NAME) -> str:
    """Text from the data, with nothing that steers a display. Long names often differ last."""
    whole = str(text)
    if longest is not None and len(whole) > longest:
        tail = longest // 3
        whole = f"{whole[: longest - tail - 1]}…{whole[-tail:]}"
    return "".join("\ufffd" if _steers(character) else character for character in whole)


def _steers(character: str) -> bool:
    return (
        unicodedata.category(character) in ("Cc", "Cs")
        or unicodedata.bidirectional(character) in _DIRECTION_MARKS
    )


def named(name: object) -> str:
    return f"{NAME_START}{legible(name)}{NAME_END}"


def listed(names: Sequence[object], most: int = 3) -> str:
    words = [named(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return joined(words)


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def score(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def amount(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(share: float) -> str:
    size = abs(share)
    digits = 0 if size == 0 or size >= 0.9995 else 1 if size >= 0.00995 else 2
    return f"{share:,.{digits}%}".replace("-", "\u2212")


def percent_range(interval: Interval, whole: float) -> str:
    """A saving's interval as shares of the whole, which it cannot exceed."""
    whole = whole or 1.0  # nothing can be saved of nothing
    low, high = interval.low / whole, min(interval.high / whole, 1.0)
    return f"95% interval {percent(low)} to {percent(high)}"


def duration(amount: float, clock: str) -> str:
    """`clock` is a kind of time as `stats()` names it."""
    if clock == "rows":
        return f"{_rounded(amount)} {'row' if amount == 1 else 'rows'}"
    if clock == "number":
        return f"{_rounded(amount)} time {'unit' if amount == 1 else 'units'}"
    for unit, (seconds, least) in _UNITS.items():
        if amount >= least * seconds and amount > 0:
            return f"{_rounded(amount / seconds)} {unit}"
    return "0 s"


def _rounded(amount: float) -> str:
    return f"{amount:,.0f}" if 10 <= amount < 1e12 else f"{amount:.2g}"

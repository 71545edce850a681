"""Which of day, month and year comes first in a column of dates."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

import polars as pl

from belated.core.errors import shown
from belated.core.values import ColumnRule
from belated.io.values.cells import Cell, Words
from belated.io.values.conventions import ORDERS
from belated.io.values.timestamps import Timestamps, by_pattern, like_the_first, readings

NO_ORDER = "none"  # for codes such as 20-10-05, which are dates only by chance
_FAR_WIDER = 3
VERSION = r"^\d\d?\.\d\d?\.\d\d?$"
PADDED_AS_A_DATE = r"^(0\d\.\d|\d\d\.0)\d\.\d\d$"


class DateReader:
    """One column's dates. Their order is a guess until `commit` has seen every chunk."""

    def __init__(self, formats: Sequence[str], are_expected: bool, saved: ColumnRule) -> None:
        self.are_expected = are_expected  # as the user has said that the column holds times
        self.pattern = next((text for text in formats if "%" in text), saved.date_pattern)
        self._given = next(filter(None, map(_order_of, formats)), None)
        self.order = self._given or saved.date_order  # until `commit`, the one to try first
        self._misfits: dict[str, Cell] = {}  # for each order, a date that rules it out
        self._doubts: dict[tuple[str, str], Cell] = {}  # a date that two orders read differently
        self._spans: dict[str, list[int]] = {}  # the earliest and latest date in each order
        self._is_dotted = True
        self._version: Cell | None = None  # such as 10.1.12
        self._versions = 0  # how many of `found` look like that
        self._used: set[str] = set()
        self.found = self.others = 0  # cells that are dates, and words that are not

    def quickly(self, cells: pl.Series) -> Timestamps:
        """The cells that can be read with no doubt and little work."""
        return by_pattern(cells, self.pattern) if self.pattern else like_the_first(cells)

    def read(self, words: Words) -> tuple[Timestamps, pl.Series]:
        """Each word as a date, and whether any order at all would make it one."""
        read = readings(words.values)
        is_date = read.select(pl.coalesce(ORDERS).is_not_null()).to_series()
        self.found += words.count(is_date)
        self.others += words.count(~is_date)
        is_sure = (read["dmy"] == read["mdy"]) & (read["dmy"] == read["ymd"])
        is_sure &= ~self._note_versions(words, is_date)
        needs_order = is_date & ~is_sure.fill_null(False)
        if needs_order.any():
            self._note(words, read, needs_order)
        order = self.order or (self._possible() or ORDERS)[0]
        if needs_order.any():
            self._used.add(order)
        micros = pl.when(is_sure).then("dmy") if order == NO_ORDER else pl.col(order)
        return Timestamps(read.select(micros).to_series(), read["has_zone"]), is_date

    def commit(self, orders_in_file: set[str]) -> bool:
        """Fix the order, and say whether any cell was read by another."""
        if self._used:
            self.order = self._order(orders_in_file)
        return bool(self._used - {self.order})

    def notes(self) -> list[str]:
        if self._version is None or not self._are_versions or self.found <= self.others:
            return []
        return [
            f"{self._version.place}: {shown(self._version.text)} could be a version or a date, and "
            "is read as a category. For dates, give their order, as in --time-format COLUMN=dmy."
        ]

    @property
    def _are_versions(self) -> bool:
        return self._versions == self.found and not self.are_expected

    def _note_versions(self, words: Words, is_date: pl.Series) -> pl.Series:
        spelled = words.values.str
        is_version = is_date & spelled.contains(VERSION) & ~spelled.contains(PADDED_AS_A_DATE)
        self._version = self._version or words.first(is_version)
        self._versions += words.count(is_version)
        return is_version

    def _note(self, words: Words, read: pl.DataFrame, needs_order: pl.Series) -> None:
        for order in ORDERS:
            if misfit := words.first(needs_order & read[order].is_null()):
                self._misfits.setdefault(order, misfit)
            ends = [*self._spans.get(order, []), read[order].min(), read[order].max()]
            if known := [end for end in ends if isinstance(end, int)]:
                self._spans[order] = [min(known), max(known)]
        for pair in combinations(ORDERS, 2):
            if doubt := words.first(read[pair[0]] != read[pair[1]]):
                self._doubts.setdefault(pair, doubt)
        self._is_dotted &= bool(read["is_dotted"].filter(needs_order).all())

    def _possible(self) -> list[str]:
        orders = [order for order in ORDERS if order not in self._misfits]
        if "dmy" in orders and self._is_dotted:
            return ["dmy"]
        if "ymd" in orders and len(orders) > 1:
            # Taking the day for the year scatters a column over decades.
            width = {order: high - low for order, (low, high) in self._spans.items()}
            if width.get("ymd", 0) > _FAR_WIDER * width.get(orders[0], 0):
                orders.remove("ymd")
        return orders

    def _order(self, orders_in_file: set[str]) -> str:
        if self._given is None and self.order and self.order not in self._misfits:
            return self.order
        if self.found <= self.others or self._are_versions:
            return NO_ORDER
        if self._given is not None:
            if misfit := self._misfits.get(self._given):
                raise misfit.error(
                    f"is no date in the order {self._given}. Correct the cell or --time-format, "
                    "which can also name one column, as in --time-format COLUMN=mdy."
                )
            return self._given
        orders = self._possible()
        if not orders:
            other = shown(self._misfits["mdy"].text)
            problem = f"and {other} put the day and the month in different places."
            raise self._misfits["dmy"].error(f"{problem} Write all dates in one order.")
        orders = [order for order in orders if order in orders_in_file] or orders
        for one, another in combinations(orders, 2):
            if doubt := self._doubts.get((one, another)):
                part = "year" if another == "ymd" else "month"
                first = "month" if one == "mdy" else "day"
                raise doubt.error(
                    f"could have the {first} or the {part} first. Say which with "
                    f"--time-format {one} or --time-format {another}."
                )
        return orders[0]

    @staticmethod
    def orders(readers: Iterable["DateReader"]) -> set[str]:
        """The orders that the columns of dates among `readers` are sure to have."""
        dated = (its for its in readers if its.found > its.others and not its._are_versions)
        found = (its._possible() for its in dated if its._used)
        return {orders[0] for orders in found if len(orders) == 1}


def _order_of(time_format: str) -> str | None:
    order = "".join(re.findall(r"%-?([dmyY])", time_format)).lower() or time_format
    return order if order in ORDERS else None

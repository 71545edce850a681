"""One value, read by its column's rule, is what the column's reader made of it."""

import random

import numpy as np
import polars as pl
import pytest

from belated.core.errors import InputError
from belated.core.values import IdRule
from belated.engine.inputs.frames import read_feature as read_by_rule
from belated.engine.inputs.schema import Schema, read_value
from belated.engine.inputs.tables import row_hashes
from belated.evaluate.reading.schema import feature_rule
from belated.io.table import Table
from belated.io.values.conventions import Conventions
from belated.io.values.dialect import Dialect
from belated.io.values.features import FeatureReader
from belated.io.values.ids import IdReader
from fuzz.targets.values import read_feature

NUMBER = [
    ["", "", "", "-", "+", "(", "$", "-$", "EUR ", "\u2212", "R$ ", "'", "₹", " ", '="'],
    ["0", "7", "12", "007", "1#234", "12#34#567", "1 234", "1'234", "\uff17", "", "9" * 20, "200"],
    ["", "", "~5", "~25", "~234", "~", "~-", "~0"],
    ["", "", "", "", "%", " %", " €", ")", "-", "e3", "E-2", " kg", "\u00a0", '"', "\n"],
]
DATE = [
    ["", "", "", "Mon, ", " "],
    ["{0}/{1}/{2}", "{0}-{1}-{2}", "{0}.{1}.{2}", "{2}-{1}-{0}", "{0} Feb {2}", "March {0}th, {2}"],
    ["", "", "", " 14:05", "T23:59:60", " 2:05:07.25 PM", " 24:00", " 13:00 pm", " 18.00.00"],
    ["", "", "", "", "Z", " CET", "+05:30", " -0800", " IST", " GMT+0100 (Berlin)"],
]
WORDS = ["NA", "na", "None", "", "-", "TRUE", "false", "inf", "-Infinity", "nan", " inf", "e\u0301"]
WORDS += ["DE", "u17", "18:00", "6:30 a.m.", "25:00", "192.168.100.200", "10.1.12", "2011-12"]
WORDS += ["20240131T140500", "31jan2024", "Jan 31 14:05:00 2024", "0001-01-01", "\x1ca", "void"]
CONVENTIONS = [{}, {"decimal": "comma"}, {"decimal": "dot"}, {"time_format": "mdy"}]
CONVENTIONS += [{"missing": ["-200", "void", "7", "2024-02-13"]}, {"time_format": "x=%d/%m/%Y"}]


def column_of(seed):
    """Mostly of one kind and one convention, so that few are refused."""
    rng = random.Random(seed)
    marks = rng.choice([",.", ".,"]), rng.choice([",.", ".,"])
    is_day_first = rng.random() < 0.7

    def number():
        pair = marks[rng.random() < 0.05]
        return "".join(map(rng.choice, NUMBER)).translate(str.maketrans("#~", pair))

    def moment():
        day, month = rng.choice(["1", "03", "13", "30"]), rng.choice(["2", "02", "11"])
        parts = (day, month) if is_day_first else (month, day)
        return "".join(map(rng.choice, DATE)).format(
            *parts, rng.choice(["2024", "2023", "1969", "99"])
        )

    kinds = [number, moment, lambda: rng.choice(WORDS)]
    weights = rng.choice([(8, 0, 1), (0, 8, 1), (1, 1, 8)])
    return [kind() for kind in rng.choices(kinds, weights, k=400)]


def text(cells):
    column = pl.Series(cells, dtype=pl.String)
    return Table("data.csv", {"x": column}, len(cells), np.arange(len(cells)) + 2, ",")


def plain(values):
    return [it if isinstance(it, str) or (it is not None and it == it) else None for it in values]


def test_a_cell_is_read_alike_alone_and_in_its_column():
    compared = 0
    for seed in range(18):
        cells, declared = column_of(seed), ["x"] * (seed % 7 == 0)
        table, dialect = text(cells), Dialect(Conventions(**CONVENTIONS[seed % len(CONVENTIONS)]))
        expected = read_feature(reader := FeatureReader(dialect, {}, declared), [table])
        try:
            if dialect.commit():
                expected = read_feature(reader := FeatureReader(dialect, {}, declared), [table])
        except InputError:
            continue
        rule = feature_rule(reader, "x")
        singly = plain(read_value("x", rule, cell) for cell in cells)
        assert dict(zip(cells, singly, strict=True)) == dict(
            zip(cells, plain(expected), strict=True)
        )
        numbers, words = read_by_rule(table, "x", rule)
        texts = [words and words.names[at] for at in (words.places if words else range(len(cells)))]
        assert plain(a if b is None else b for a, b in zip(numbers, texts, strict=True)) == singly
        compared += 1
    assert compared >= 12


@pytest.mark.parametrize("rule", [IdRule(), IdRule(is_text=True), IdRule(is_text=True, width=4)])
def test_an_id_is_read_alike_alone_and_in_its_column(rule):
    uuid = "0f8fad5b-d9cb-469f-a165-70867728950e"
    cells = [
        "7",
        "-7",
        "007",
        "7.0",
        "7,00",
        "7.000",
        "+7",
        " 7 ",
        '="7"',
        "12345",
        "-0",
        "7\n",
        "é",
    ]
    cells += [
        str(2**63),
        str(-(2**63)),
        "1" * 32,
        uuid,
        uuid.upper(),
        uuid.replace("-", ""),
        uuid[1:],
    ]
    table, id_hash = Table.of("x", [("x", pl.Series(cells))]), Schema(ids=rule).id_hash
    assert row_hashes(table, "x", IdReader(rule).read(table, "x")).tolist() == [
        *map(id_hash, cells)
    ]
    assert [*map(id_hash, [7, 2**63])] == [*map(id_hash, ["7", str(2**63)])]

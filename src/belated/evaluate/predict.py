"""A saved model's predictions for a table, with nothing learned."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from belated.core.errors import InputWarning, shown
from belated.core.values import ColumnRule
from belated.engine.engine import Engine
from belated.engine.explain import api
from belated.engine.explain.explainer import Explanation
from belated.engine.inputs.frames import read_feature
from belated.engine.inputs.tables import answer_columns, feature_table
from belated.engine.model import Model, engine_of
from belated.evaluate.deliver import answers_at_once
from belated.evaluate.external_sort import Spool, TempSpace
from belated.evaluate.reading.columns import ColumnFinder
from belated.evaluate.reading.nested import only_features
from belated.evaluate.reading.real_numbers import cell_in_doubt
from belated.io.layout import Layout
from belated.io.read import Source, TableSource, open_table
from belated.io.table import Table
from belated.io.values.conventions import Conventions
from belated.io.values.dialect import ColumnDialect, Dialect
from belated.io.values.features import Feature, FeatureReader
from belated.io.values.numbers import IN_DOUBT
from belated.io.values.tally import at_most

_QUANTITIES = ("number", "date")
_NO_REASONS = "The model has had too few labels to give reasons, so their columns are empty."
_Answer = Callable[[dict[str, Feature], pl.Series], pl.DataFrame]


def predict_rows(
    model: Model,
    source: Source,
    layout: Layout,
    conventions: Conventions,
    top: int = 0,
    of: str | None = None,
) -> Iterator[pl.DataFrame]:
    """Frames of `row` and the answers' columns. All input is checked before the first.

    With `top`, each row has so many reasons too, as `Model.explain` gives them.
    """
    engine = engine_of(model)
    answer = partial(_answers, engine, top, of)
    empty = answer({}, pl.Series("row", dtype=pl.Int64))
    if top and not api.can_explain(engine):
        warnings.warn(_NO_REASONS, InputWarning, stacklevel=2)
    known = [*engine.feature_names(), *engine.schema.columns]
    with TempSpace() as space, open_table(source, layout, known=known) as table:
        spool, notes = Spool(space), list[str]()
        read = _by_schema if engine.schema.is_from_a_reader else _by_inference
        frames = read(engine, answer, only_features(table), conventions, spool, notes)
        for note in notes:
            warnings.warn(note, InputWarning, stacklevel=2)
        yield empty
        yield from frames


def _by_schema(
    engine: Engine,
    answer: _Answer,
    source: TableSource,
    conventions: Conventions,
    spool: Spool,
    notes: list[str],
) -> Iterator[pl.DataFrame]:
    """Each cell is read by itself, so that no row's answer depends on another row."""
    strays: dict[str, str] = {}
    length = answers_at_once(engine)
    for table, names, rows in _chunks(engine, source, conventions, notes):
        rules = {name: _rule(engine, table, name, conventions) for name in names}
        for start in range(0, table.height, length):
            part = table.part(start, length)
            features = {name: read_feature(part, name, rule) for name, rule in rules.items()}
            for name, (_, words) in features.items():
                is_watched = words and rules[name].kind in _QUANTITIES and name not in strays
                if words and is_watched and (word := next(filter(None, words.names), None)):
                    row = int((words.places == words.names.index(word)).argmax())
                    strays[name] = (
                        f"{part.place(name, row)}: {shown(word)} is no {rules[name].kind}, so it "
                        "is read as a category. If it stands for a missing value, name it with "
                        "--missing."
                    )
            spool.add(answer(features, rows.slice(start, length)))
    notes += at_most(5, [*strays.values()], "more columns have such words")
    return spool.drain()


def _rule(engine: Engine, table: Table, name: str, conventions: Conventions) -> ColumnRule:
    """The model's, with what the flags say of this file."""
    rule = engine.schema.columns.get(name)
    rule = rule or (engine.schema.others or ColumnRule(is_text=False))._replace(kind="category")
    given = ColumnDialect(conventions, name, rule)
    takes_order = rule.kind in _QUANTITIES or given.dates.are_expected
    if cell := cell_in_doubt(table, name, rule, conventions):
        raise cell.error(IN_DOUBT)
    has_cells = table.is_text and table.columns[name].dtype == pl.String
    return rule._replace(
        is_text=rule.is_text or (has_cells and not rule.is_categorical),
        decimal=conventions.decimal or rule.decimal or ("," if table.separator == ";" else None),
        date_order=given.dates.order if takes_order else rule.date_order,
        date_pattern=given.dates.pattern,
        missing_words=given.missing.words,
        missing_numbers=given.missing.numbers,
    )


def _by_inference(
    engine: Engine,
    answer: _Answer,
    source: TableSource,
    conventions: Conventions,
    spool: Spool,
    notes: list[str],
) -> Iterator[pl.DataFrame]:
    """A model that has read no file leaves the columns to be worked out, as in a replay."""
    dialect = Dialect(conventions)

    def read() -> FeatureReader:
        spool.clear()
        notes.clear()
        reader = FeatureReader(dialect, engine.schema.columns)
        for table, names, rows in _chunks(engine, source, conventions, notes):
            columns = (pair for name in names for pair in reader.read(table, name).items())
            spool.add(pl.DataFrame({"row": rows, **dict(columns)}))
        return reader

    reader = read()
    if dialect.commit():
        reader = read()
    notes += (*dialect.notes(), *reader.notes())
    length = answers_at_once(engine)
    parts = (part for frame in spool.drain() for part in frame.iter_slices(length))
    return (answer(reader.features(part), part["row"]) for part in parts)


def _chunks(
    engine: Engine, source: TableSource, conventions: Conventions, notes: list[str]
) -> Iterator[tuple[Table, list[str], pl.Series]]:
    """Each with the names of its columns that the model knows, and its rows' numbers."""
    finder, height, used = ColumnFinder(), 0, set[str]()
    for name, flag in conventions.columns.items():
        finder.want(name, f"for {flag}")
    for table in source.chunks():
        finder.see(table)
        used.update(names := engine.known_features(table.columns))
        yield table, names, pl.int_range(height, height + table.height, eager=True)
        height += table.height
    finder.check()
    if len(used) < len(known := engine.feature_names()):
        example = next((name for name in known if name not in used), known[0])
        lacks = f"{len(known) - len(used):,} of the model's features, such as {shown(example)}"
        message = f"{source.name} lacks {lacks}, so they count as missing."
        if not used:
            message = f"{source.name} has none of the model's features. Check its header."
        notes.append(message)


def _answers(
    engine: Engine, top: int, of: str | None, features: dict[str, Feature], rows: pl.Series
) -> pl.DataFrame:
    table = feature_table(features, len(rows))
    frame = pl.DataFrame({"row": rows, **answer_columns(engine.predict_table(table))})
    return frame.hstack(_reasons(api.explain_table(engine, table, top, of), top)) if top else frame


def _reasons(explained: list[Explanation], top: int) -> list[pl.Series]:
    """A row with fewer reasons has nulls."""
    names = [None if it.of is None else str(it.of) for it in explained]
    columns = [pl.Series("explained", names, pl.String)]
    for at in range(top):
        its = [it.reasons[at] if at < len(it.reasons) else (None, None) for it in explained]
        columns.append(pl.Series(f"reason_{at + 1}", [name for name, _ in its], pl.String))
        columns.append(pl.Series(f"contribution_{at + 1}", [size for _, size in its], pl.Float64))
    return columns

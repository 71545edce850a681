"""What the readers of a replay have decided, as the schema that its models keep."""

from itertools import islice

from belated.core.values import ColumnRule, IdRule
from belated.engine.inputs.schema import Schema
from belated.evaluate.reading.ends import EndReader
from belated.evaluate.reading.logs import Log
from belated.io.values.amounts import AmountReader
from belated.io.values.dates import NO_ORDER
from belated.io.values.dialect import ColumnDialect
from belated.io.values.features import FeatureReader

_MOST_COLUMNS = 10_000  # of those that are read as any new column would be


def schema_of(logs: list[Log]) -> Schema:
    """A resumed model's schema stands, but for what these logs add to it or overturn."""
    rows, saved = logs[0], logs[0].known.schema
    others = saved.others
    missing = rows.dialect.conventions.missing_in("", others or ColumnRule())
    has_cells = rows.is_text and not rows.is_nested
    if has_cells or missing.words:
        others = ColumnRule(
            is_text=has_cells or bool(others and others.is_text),
            decimal=rows.dialect.conventions.decimal or (others and others.decimal),
            missing_words=missing.words,
            missing_numbers=missing.numbers,
        )
    found = {
        name: rule for name in rows.features.tallies if (rule := feature_rule(rows.features, name))
    }
    columns = {**saved.columns, **found}
    plain = (name for name, rule in columns.items() if _is_like(rule, others))
    for name in [*islice(plain, _MOST_COLUMNS, None)]:
        del columns[name]
    times = {
        name: _spelling(log.dialect.of(name))
        for log in logs
        for name in log.time_columns
        if log.finder.has_seen(name)
    }
    return Schema(columns, others, _ids(logs), _labels(logs[-1]), {**saved.times, **times})


def _is_like(rule: ColumnRule, others: ColumnRule | None) -> bool:
    usual = (others or ColumnRule())._replace(kind=rule.kind)
    return rule._replace(decimal=rule.decimal if rule.decimal == "," else usual.decimal) == usual


def feature_rule(reader: FeatureReader, name: str) -> ColumnRule | None:
    """None while nothing is known of it."""
    tally, dialect = reader.tallies[name], reader.dialect.of(name)
    is_categorical = reader.is_categorical(name) or not (tally.is_text or tally.numbers)
    if not (tally.numbers or tally.texts or tally.saved or is_categorical or dialect.missing.words):
        return None
    rule = _spelling(dialect)
    if tally.saved:
        kept = ("kind", "is_categorical", "is_text", "na_is_code")
        has_both_marks = rule.has_both_marks or tally.saved.has_both_marks
        return rule._replace(
            **{it: getattr(tally.saved, it) for it in kept}, has_both_marks=has_both_marks
        )
    is_date = 2 * (tally.dates + dialect.dates.found) > tally.numbers
    is_date &= rule.date_order != NO_ORDER
    is_category = is_categorical or tally.texts > tally.numbers
    return rule._replace(
        kind=reader.kind_of_set(name)
        or ("category" if is_category else "date" if is_date else "number"),
        date_order=rule.date_order if dialect.dates.found or not is_category else None,
        is_categorical=is_categorical,
        is_text=tally.is_text,
        na_is_code=tally.na_is_code,
    )


def _spelling(dialect: ColumnDialect) -> ColumnRule:
    return ColumnRule(
        decimal=dialect.numbers.mark,
        has_both_marks=dialect.numbers.has_both_marks,
        date_order=dialect.dates.order,
        date_pattern=dialect.dates.pattern,
        missing_words=dialect.missing.words,
        missing_numbers=dialect.missing.numbers,
    )


def _ids(logs: list[Log]) -> IdRule | None:
    rows = logs[0]
    if rows.ids.rule is None:
        return None
    is_text = rows.ids.rule.is_text if rows.known.schema.ids else rows.is_text
    return IdRule(is_text, max(log.ids.pads_to for log in logs))


def _labels(log: Log) -> ColumnRule:
    """Typed strings are classes as they are. Any other label may come in another spelling."""
    if isinstance(log.labels, EndReader):
        return ColumnRule("category")
    if isinstance(log.labels, AmountReader):
        return _spelling(log.labels.dialect)._replace(date_order=None, date_pattern=None)
    saved, missing = log.known.schema.labels, log.labels.missing
    is_text = saved.is_text if saved else log.labels.is_text or not log.has_string_labels
    return ColumnRule(
        "category", is_text=is_text, missing_words=missing.words, missing_numbers=missing.numbers
    )

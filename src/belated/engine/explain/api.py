"""Explanations of an engine's answers. None of them changes it."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

from belated.core.errors import InputError, shown
from belated.engine.engine import Engine
from belated.engine.explain.explainer import Explainer, Explanation, Importance
from belated.engine.inputs.events import FeatureTable

_explainers: WeakKeyDictionary[Engine, Explainer] = WeakKeyDictionary()


def explain(engine: Engine, features: Mapping[str, Any], top: object, of: object) -> Explanation:
    most = _read_top(top)
    return engine.read(
        lambda it: _explainer(it).of_query(partial(it.predict, features), features, most, of)
    )


def explain_table(engine: Engine, table: FeatureTable, top: int, of: object) -> list[Explanation]:
    return engine.read(lambda it: _explainer(it).of_table(table, top, of))


def explain_pending(engine: Engine, id: object, top: object, of: object) -> Explanation | None:
    """None unless the row awaits its label."""
    most, id_hash = _read_top(top), engine.schema.id_hash(id)
    return engine.read(lambda it: _explainer(it).of_pending(id_hash, most, of))


def can_explain(engine: Engine) -> bool:
    return engine.read(lambda it: _explainer(it).prepare(None) is not None)


def importance(engine: Engine) -> Importance | None:
    """None while nothing can be told."""
    return engine.read(lambda it: _explainer(it).importance())


def _explainer(engine: Engine) -> Explainer:
    return _explainers.get(engine) or _explainers.setdefault(engine, Explainer(engine))


def _read_top(top: object) -> int | None:
    if top is None:
        return None
    if isinstance(top, bool) or not isinstance(top, int | Integral) or int(top) < 1:
        raise InputError(f"top is {shown(top)}. Give a whole number from 1, or None for all.")
    return int(top)

"""Python's names as the lines of a listing. Annotations are left out, since they may widen."""

import dataclasses
import inspect

from belated.core.spec import LearnerSpec
from belated.learners.bases.modules import BASES
from tests.compatibility.listing import packed, under


def module_lines(module, instances=()):
    """`instances` show the attributes that their classes do not declare."""
    by_class = {type(instance): instance for instance in instances}
    for name in sorted(module.__all__):
        value, title = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield title
        elif not inspect.isclass(value):
            yield from under(f"{title}()", _parameters(value))
        elif issubclass(value, BaseException):
            yield from under(title, (f"derives from {base.__name__}" for base in value.__bases__))
        elif issubclass(value, LearnerSpec):
            yield from under(f"{title}()", _learner(value))
        else:
            yield from under(title, _members(value, by_class[value]))


def _parameters(function):
    """A number is the place of one that may be given by position."""
    parameters = inspect.signature(function).parameters.values()
    for place, it in enumerate((it for it in parameters if it.name != "self"), 1):
        text = str(it.replace(annotation=it.empty))
        yield f"{place}. {text}" if it.kind is it.POSITIONAL_OR_KEYWORD else text


def _learner(spec):
    """Only its options: the rest of a learner's class is for the engine."""
    if not spec.can_be_saved:
        yield from _parameters(spec)
        return
    yield f"named {spec.name}"
    for option in dataclasses.fields(spec):
        limits, kinds = option.metadata, getattr(option.type, "__args__", [option.type])
        title = f"{option.name}={option.default!r}"
        if {int, float} & {*kinds}:
            title += f", from {limits['low']:g} to {limits['high']:g}"
        # A network that this process has registered is a choice too, but not one of ours.
        yield from under(title, packed(it for it in limits["choices"] if not BASES.get(it)))


def _members(kind, instance):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("belated")]
    bases = (base.__name__ for base in kind.__bases__ if base is not object)
    yield from (f"derives from {base}" for base in bases if not base.startswith("_"))
    if kind.__name__ not in ("Backtest", "ReplayResult"):  # only ever returned
        yield from under("__init__()", _parameters(kind.__init__))
    names = {name for base in ours for name in vars(base)} | {*getattr(instance, "__dict__", ())}
    names = sorted(name for name in names if not name.startswith("_"))
    # scikit-learn adds the set_..._request methods itself.
    names = [name for name in names if not name.endswith("_request")]
    methods = [name for name in names if inspect.isfunction(getattr(kind, name, None))]
    yield from packed(f".{name}" for name in names if name not in methods)
    for name in methods:
        yield from under(f".{name}()", _parameters(getattr(kind, name)))

"""Learners by name, and the text form "name:option=value,option=value"."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from belated import learners
from belated.core.errors import ConfigError, shown
from belated.core.spec import LearnerSpec


class _Learners(Mapping[str, type[LearnerSpec]]):
    """Those of `belated.learners` that can be named. Looking one up imports only that one."""

    def __getitem__(self, name: str) -> type[LearnerSpec]:
        public = [its for its in dir(learners) if its.lower() == name.replace("-", "")]
        return _by_name(public)[name]

    def __iter__(self) -> Iterator[str]:
        specs = sorted(_by_name(dir(learners)).values(), key=lambda spec: spec.__module__)
        return (spec.name for spec in specs)

    def __len__(self) -> int:
        return len(_by_name(dir(learners)))


def _by_name(public: Iterable[str]) -> dict[str, type[LearnerSpec]]:
    found = (getattr(learners, name) for name in public)
    return {spec.name: spec for spec in found if getattr(spec, "can_be_saved", False)}


LEARNERS = _Learners()


def parse_learner(learner: object) -> LearnerSpec:
    if isinstance(learner, LearnerSpec):
        return learner
    if any(hasattr(learner, method) for method in ("learn_one", "partial_fit", "fit")):
        return learners.Wrapped(learner)
    if isinstance(learner, type) and issubclass(learner, LearnerSpec):
        name = learner.__name__
        raise ConfigError(f"The learner is the class {name}. Give an instance, such as {name}().")
    if not isinstance(learner, str):
        raise ConfigError(
            f'The learner is {shown(learner)}. Give a name such as "auto", an object such as '
            "belated.learners.DOGD(), or a River or scikit-learn estimator."
        )
    name, _, settings = learner.partition(":")
    name = name.strip().lower()
    if name not in LEARNERS:
        raise ConfigError(f"There is no learner {shown(name)}. {_suggest(name, LEARNERS)}")
    known = {declared.name: declared for declared in fields(LEARNERS[name])}
    options: dict[str, Any] = {}
    for setting in filter(str.strip, settings.split(",")):
        option, equals, value = (part.strip().lower() for part in setting.partition("="))
        option = option.replace("-", "_")
        if option not in known:
            raise ConfigError(f"{name} has no option {shown(option)}. {_suggest(option, known)}")
        if not equals or option in options:
            raise ConfigError(f'Give {option} one value, as in "{name}:{option}=VALUE".')
        options[option] = value if value in known[option].metadata["choices"] else _typed(value)
    return LEARNERS[name](**options)


def _typed(text: str) -> object:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False, "on": True, "off": False}.get(text, text)


def _suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    guess = "".join(f"Did you mean {close}? " for close in get_close_matches(word[:50], known, 1))
    return f"{guess}The choices are: {', '.join(known)}." if known else "It takes no options."

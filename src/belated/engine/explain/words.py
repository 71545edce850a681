"""An entity's history in words. Each phrase is true of the row, whatever the learner made of it."""

import math

import numpy as np

from belated.engine.explain.contrast import NO_ROWS, OWN, ROWS_SEEN, TYPICAL, Contrast
from belated.engine.history.record import CHANNELS, FEATURES, NAMES, SCALES
from belated.engine.pipeline import Pipeline
from belated.engine.tasks import Task

# The first feature of each reason.
ACTIVITY, _OUTCOMES = 0, NAMES.index("last outcome")
_AMOUNTS = [NAMES.index(f"{{{amount}}} over its recent mean") for amount in range(2)]
GROUPS = [max(it for it in (ACTIVITY, _OUTCOMES, *_AMOUNTS) if it <= at) for at in range(FEATURES)]

_ROWS_LATELY, _KNOWN = NAMES.index("rows lately"), NAMES.index("outcomes known")
_SINCE_UNCOMMON = NAMES.index("time since an uncommon outcome")
_RATES = NAMES.index("{2} just now")
_LATELY = math.log2(32.25)  # as `_SINCE_UNCOMMON`: within 32 typical gaps between its rows


class Words:
    def __init__(self, entities: tuple[str, ...], task: Task, pipeline: Pipeline) -> None:
        self._entities, self._task, self._pipeline = entities, task, pipeline
        self._amounts: dict[np.uint64, str] = {}  # names by hash, since a search reads every slot

    def topic(self, slot: int) -> str:
        """What a reason is about, in any row."""
        kind, group = divmod(slot, FEATURES)
        topic = "activity" if group == ACTIVITY else "outcomes reported"
        if group in _AMOUNTS:
            topic = f"usual {self._amount(group)}"
        return f"{self._entities[kind]}: {topic}"

    def phrase(self, slot: int, contrast: Contrast) -> str:
        kind, group = divmod(slot, FEATURES)
        sides = contrast.history[:, slot - group : slot - group + FEATURES].tolist()
        own, typical = sides[OWN], sides[TYPICAL]
        if group == ACTIVITY:
            phrase = _activity(own, typical)
        elif group in _AMOUNTS:
            phrase = _size(self._amount(group), own[group : group + 4], typical[group + 3])
        else:
            phrase = self._classes(own) if self._task.classes else self._numbers(own, typical)
        return f"{self._entities[kind]}: {phrase}"

    def _classes(self, own: list[float]) -> str:
        classes, rates = self._task.classes, own[_RATES : _RATES + CHANNELS * SCALES]
        if len(classes) == 2:
            usual = self._pipeline.join.history.stream.usual
            rare, sign = (1, 1) if usual[1] <= usual[0] else (0, -1)
            name, rates = self._class(rare), [sign * it for it in rates[:SCALES]]
            if own[_SINCE_UNCOMMON] <= _LATELY:
                return f"{name} reported lately" + ", but less than usual" * (max(rates) <= 0)
            if rates[-1] > 0:
                return f"{name} reported in the past"
            if own[_SINCE_UNCOMMON] > _LATELY:
                return f"no {name} reported lately"
        elif more := [(it, channel) for channel, it in enumerate(rates[1::SCALES], 1) if it > 0]:
            return f"{self._class(max(more)[1])} reported more than usual"
        return "outcomes reported" if own[_KNOWN] > NO_ROWS else "no outcome known"

    def _numbers(self, own: list[float], typical: list[float]) -> str:
        if not own[_KNOWN] > NO_ROWS:
            return "no outcome known"
        if self._task.questions.timing.has_amounts:
            at, phrase, words = _RATES + 2 * SCALES + 1, "outcomes", ("higher", "lower")
        else:
            at, phrase, words = _RATES + 1, "durations", ("longer", "shorter")
        return phrase + _against(own[at], typical[at], *words)

    def _class(self, channel: int) -> str:
        base = max(self._pipeline.batch.default_class, 0)
        name = self._task.classes[base if channel == 0 else 0 if channel == base else channel]
        return name if isinstance(name, str) else f"label {name}"

    def _amount(self, group: int) -> str:
        join = self._pipeline.join
        name = join.history.amounts.name[_AMOUNTS.index(group)]
        if name not in self._amounts:
            found = np.flatnonzero(join.vocabulary.hash[: join.vocabulary.count] == name)
            if not found.size:
                return "amount"
            self._amounts[name] = join.vocabulary.name_of(found[0])
        return self._amounts[name]


def _activity(own: list[float], typical: list[float]) -> str:
    if not own[ROWS_SEEN] > NO_ROWS:
        return "not seen before" if own[ROWS_SEEN] == NO_ROWS else "no history"
    return "activity" + _against(own[_ROWS_LATELY], typical[_ROWS_LATELY], "higher", "lower")


def _size(amount: str, own: list[float], typical_mean: float) -> str:
    _, over_mean, _, mean = own
    if math.isnan(over_mean):
        return f"no usual {amount} to compare with"
    if abs(over_mean) >= 1.0:  # twice, or half
        return f"{amount} far {'above' if over_mean > 0 else 'below'} its usual"
    return f"usual {amount}" + _against(mean, typical_mean, "higher", "lower")


def _against(own: float, typical: float, more: str, less: str) -> str:
    word = more if own > typical else less if own < typical else None
    return f" {word} than is typical" if word else ""

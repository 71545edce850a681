"""Names and categories in full, for a learner in Python that reads them. Kernels see hashes."""

from collections.abc import Iterable

from belated.core.tags import LISTS, Tags, tags_of_list
from belated.engine.features.vocabulary import POOLED, Vocabulary
from belated.engine.inputs.hashes import name_hash, text_code

_SPARE = 1024


class FeatureNames:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._names: dict[int, str] = {}
        self._categories: dict[float, str] = {}

    def note(self, names: Iterable[str], values: Iterable[object]) -> None:
        """Call before applying the events that hold them."""
        vocabulary, count = self._vocabulary, self._vocabulary.count
        if len(self._names) + len(self._categories) > 2 * count + _SPARE:
            hashes = set(vocabulary.hash[:count].tolist())
            codes = set(vocabulary.code[:count].tolist())
            self._names = {h: name for h, name in self._names.items() if h in hashes}
            self._categories = {c: text for c, text in self._categories.items() if c in codes}
        self._names |= {name_hash(name): name for name in names}
        self._categories |= {text_code(text): text for value in values for text in _texts(value)}

    def name_of(self, column: int) -> str:
        """A snapshot keeps only a name's first bytes, which serve until it comes again."""
        name = self._names.get(int(self._vocabulary.hash[column]))
        return self._vocabulary.name_of(column) if name is None else name

    def category_of(self, slot: int) -> str:
        code = float(self._vocabulary.code[slot])
        return "(rare)" if code == POOLED else self._categories[code]


def _texts(value: object) -> list[str]:
    tags = tags_of_list("", value) if isinstance(value, LISTS) else value
    return tags.each() if isinstance(tags, Tags) else [value] if isinstance(value, str) else []

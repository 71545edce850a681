"""Lists and texts as sets of tags.

A set travels as one category, whose text spells out its tags. Only the vocabulary takes it apart.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from belated.core.errors import InputError, shown

MOST_TAGS, MOST_CHARACTERS = 128, 10_000
LISTS = (list, tuple, set, frozenset, np.ndarray)
MARK = "\x1f"  # before each tag, and once more at the end of a set that was cut short

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# \w leaves out the vowel signs of Indian scripts, and other marks that combine.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u0610-\u061a\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_WORDS = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_MARKS}])+|[{_EMOJI}])")


class Tags(str):
    __slots__ = ()

    def each(self) -> list[str]:
        """With its mark, so that a tag is never the category of the same text."""
        return [MARK + tag for tag in self.split(MARK) if tag]

    @property
    def is_cut(self) -> bool:
        return self.endswith(MARK)


def tags_of_text(text: str) -> Tags | None:
    """Its words without case, and in scripts without spaces, its pairs of characters."""
    folded = unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold()
    return _tags(_words(folded), len(text) > MOST_CHARACTERS)


def tags_of_list(name: str, items: Any) -> Tags | None:
    if isinstance(items, np.ndarray):
        items = items.ravel().tolist() if items.ndim <= 1 else [items]
    texts = (it if type(it) is str else _tag_text(name, it) for it in items)
    kept = (it.encode(errors="replace").decode().replace(MARK, " ") for it in texts if it)
    return _tags(sorted(kept) if isinstance(items, set | frozenset) else kept, False)


def _tag_text(name: str, item: object) -> str | None:
    if item is None or isinstance(item, str):
        return item and str(item)
    raise InputError(
        f"The feature {shown(name)} is a list that holds other things than strings. A list is a "
        "set of tags. Write codes as strings, or spread the numbers over several features."
    )


def _words(text: str) -> Iterator[str]:
    for run, word in _WORDS.findall(text):
        if word:
            yield word
        else:
            yield from (run[at : at + 2] for at in range(max(len(run) - 1, 1)))


def _tags(tags: Iterable[str], is_cut: bool) -> Tags | None:
    distinct = [*dict.fromkeys(tags)]
    ending = MARK * (is_cut or len(distinct) > MOST_TAGS)
    return Tags(MARK + MARK.join(sorted(distinct[:MOST_TAGS])) + ending) if distinct else None

"""State that Python and kernels share, declared once.

    class Sketch(State):
        rate: float
        updates: int = stored("updates")
        mean: F64 = stored("mean", "output", "slot")
        distance: F64 = scratch("output")

A kernel takes a `Sketch` and reads or writes `sketch.updates` and `sketch.mean[c, j]`. Growth,
byte counts, compaction, snapshots and their checks all follow from the declaration. A plain scalar
such as `rate` is a setting: `__init__` sets it from the options, again on each load.
"""

import math
import mmap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from belated.core.arrays import I64
from belated.core.jit.struct_type import StructType
from belated.core.members import Member, scratch, stored

__all__ = ["State", "scratch", "stored"]

_CACHE_LINE, _SMALL, _SLOW_TO_COPY = 64, 2048, 1 << 17  # bytes


@dataclass
class _Array:
    name: str
    declared: Member
    dtype: np.dtype[Any]
    word: int

    def blank(self, sizes: Mapping[str, int]) -> NDArray[Any]:
        values = _zeros(self.declared.shape(sizes), self.dtype)
        if self.declared.fill:
            values.fill(self.declared.fill)
        return values

    def resized(self, old: NDArray[Any], sizes: Mapping[str, int], room: float) -> NDArray[Any]:
        shape = self.declared.shape(sizes)
        size = math.prod(shape) * self.dtype.itemsize
        is_longer = shape[1:] == old.shape[1:] and size > old.nbytes
        if is_longer and isinstance(old.base, mmap.mmap) and size <= len(old.base):
            new = np.ndarray(shape, self.dtype, old.base)
        else:
            if is_longer and room > 1 and size > _SLOW_TO_COPY:
                reserved = mmap.mmap(-1, int(room * size), access=mmap.ACCESS_COPY)
                new = np.ndarray(shape, self.dtype, reserved)
            else:
                new, is_longer = self.blank(sizes), False
            if old.size:
                common = tuple(map(slice, map(min, old.shape, shape)))
                new[common] = old[common]
        if is_longer and self.declared.fill:
            new[len(old) :] = self.declared.fill
        return new

    def __set__(self, state: "State", value: NDArray[Any]) -> None:
        if value.dtype != self.dtype or value.ndim != len(self.declared.axes):
            raise TypeError(f"{self.name} takes {len(self.declared.axes)}-D {self.dtype} arrays")
        value = _aligned(value) if self.declared.aligned else np.ascontiguousarray(value)
        state.__dict__[self.name] = value
        words = state._ints
        words[self.word] = value.ctypes.data if value.size else state._address  # any valid address
        for at, length in enumerate(value.shape, self.word + 1):
            words[at] = length


@dataclass
class _Part:
    name: str
    kind: type["State"]
    word: int

    def __set__(self, state: "State", value: "State") -> None:
        state.__dict__[self.name] = value
        state._block[self.word] = value._address


def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A small array shares no cache line, or two threads that wrote to neighbours would crawl."""
    size = math.prod(shape) * dtype.itemsize
    if 0 < size <= _SMALL:
        return np.ndarray(shape, dtype, np.zeros(size + 2 * _CACHE_LINE, np.uint8), _CACHE_LINE)
    return np.zeros(shape, dtype)  # takes no memory until it is written


def _aligned(values: NDArray[Any]) -> NDArray[Any]:
    if values.size == 0 or (values.flags.c_contiguous and values.ctypes.data % _CACHE_LINE == 0):
        return values
    room = np.empty(values.nbytes + _CACHE_LINE, np.uint8)
    copy = np.ndarray(values.shape, values.dtype, room, -room.ctypes.data % _CACHE_LINE)
    copy[...] = values
    return copy


def _element_type(hint: Any) -> np.dtype[Any]:
    """The last and innermost argument: how deep `NDArray` nests it depends on NumPy's version."""
    while arguments := get_args(hint):
        hint = arguments[-1]
    return np.dtype(hint)  # type: ignore[no-any-return]


def _scalar(kind: type, word: int) -> property:
    def write(state: "State", value: Any) -> None:
        (state._floats if kind is float else state._ints)[word] = kind(value)

    readers = {
        int: lambda state: state._ints[word],
        float: lambda state: state._floats[word],
        bool: lambda state: state._ints[word] != 0,
    }
    return property(readers[kind], write)


class State:
    """Members are ints, floats, bools, arrays and other states. All start at zero, or empty.

    Members of any other type are Python's alone: kernels and snapshots do not see them.
    """

    declared: ClassVar[dict[str, Member]] = {}  # by attribute; settings are not among them
    private_axes: ClassVar[tuple[str, ...]] = ()  # those with a length for each instance

    _numba_type_: ClassVar[StructType]
    _arrays: ClassVar[list[_Array]]
    _parts: ClassVar[list[_Part]]
    _scalars: ClassVar[dict[str, type]]
    _words: ClassVar[int]
    _bytes_by_axes: ClassVar[Counter[tuple[str, ...]]]  # for one entry along the named axes

    def __init_subclass__(cls) -> None:
        cls._arrays, cls._parts, cls._scalars = [], [], {}
        own = vars(cls).copy()
        cls.declared = cls.declared | {n: it for n, it in own.items() if isinstance(it, Member)}
        names = [it.stored_as for it in cls.declared.values() if it.stored_as]
        if len(set(names)) < len(names):
            raise TypeError(f"two members of {cls.__name__} are stored under one name")
        members: dict[str, tuple[Any, int, tuple[int | None, ...]]] = {}
        word = 0
        for name, hint in get_type_hints(cls).items():
            declared = cls.declared.get(name)
            if hint in (int, float, bool):
                if name in own and not declared:
                    raise TypeError(f"{name} starts at zero; give it its value in __init__")
                cls._scalars[name] = hint
                setattr(cls, name, _scalar(hint, word))
                members[name] = np.dtype(hint), word, ()
                word += 1
            elif isinstance(hint, type) and issubclass(hint, State):
                if not declared:
                    raise TypeError(f"declare {name} as stored or as scratch")
                cls._parts.append(_Part(name, hint, word))
                setattr(cls, name, cls._parts[-1])
                members[name] = hint._numba_type_, word, ()
                word += 1
            elif declared:
                field = _Array(name, declared, _element_type(hint), word)
                cls._arrays.append(field)
                setattr(cls, name, field)
                lengths = tuple(axis if isinstance(axis, int) else None for axis in declared.axes)
                members[name] = field.dtype, word, lengths
                word += 1 + len(lengths)
        cls._words, cls._bytes_by_axes = word, Counter()
        for field in cls._arrays:
            named = tuple(sorted(axis for axis in field.declared.axes if isinstance(axis, str)))
            entries = math.prod(axis for axis in field.declared.axes if isinstance(axis, int))
            cls._bytes_by_axes[named] += entries * field.dtype.itemsize
        cls._numba_type_ = StructType(cls.__name__, members)

    def __init__(self) -> None:
        self._block = _zeros((self._words + 1,), np.dtype(np.int64))
        self._address = self._block.ctypes.data
        self._ints: Any = self._block.data
        self._floats: Any = self._block.view(np.float64).data
        self.sizes = {a: 0 for it in self.declared.values() for a in it.axes if isinstance(a, str)}
        for field in self._arrays:
            setattr(self, field.name, field.blank(self.sizes))
        for part in self._parts:
            setattr(self, part.name, part.kind())

    def __reduce__(self) -> Any:
        raise TypeError("a copy of a State would point at the original's arrays; use export()")

    def resize(self, sizes: Mapping[str, int], room: float = 1) -> None:
        """Set the length of axes, here and in nested states, keeping the entries that fit.

        With `room`, a large array reserves addresses, but no memory, for so many times its length.
        It then grows with no copy, which would hold up one event for too long.
        """
        for state in self.walk():
            if state.sizes.keys().isdisjoint(sizes):
                continue
            changed = {a: sizes[a] for a, n in state.sizes.items() if sizes.get(a, n) != n}
            state.sizes |= changed
            for field in state._arrays if changed else ():
                if not changed.keys().isdisjoint(field.declared.axes):
                    old = getattr(state, field.name)
                    setattr(state, field.name, field.resized(old, state.sizes, room))

    def keep(self, axis: str, kept: I64, length: int) -> None:
        """Cut `axis`, now `length` long, down to the positions `kept`, and renumber them."""
        renumbered = np.full(length, -1)
        renumbered[kept] = np.arange(kept.size)
        for state in self.walk():
            if axis in state.sizes:
                state.sizes[axis] = kept.size
            for field in state._arrays:
                values, declared = getattr(state, field.name), field.declared
                for dimension in (d for d, name in enumerate(declared.axes) if name == axis):
                    taken = np.arange(kept.size) if declared.packed else kept
                    values = values.take(taken, dimension)
                if declared.refers == axis:
                    values[values >= length] = -1
                    values[values >= 0] = renumbered[values[values >= 0]]
                setattr(state, field.name, values)

    def trade(self, other: Self) -> None:
        """Exchange all members with another state of this kind, which has no nested ones."""
        mine, theirs, names = vars(self), vars(other), ["sizes", *(it.name for it in self._arrays)]
        given, taken = ({name: its[name] for name in names} for its in (mine, theirs))
        # No call comes between these, and so no interrupt.
        self._block[:], other._block[:] = other._block.copy(), self._block.copy()
        mine |= taken
        theirs |= given

    def nbytes(self, sizes: Mapping[str, int]) -> int:
        """The bytes of all arrays, if the axes in `sizes` had those lengths."""
        total = 0
        for state in self.walk():
            own = state.sizes
            for axes, size in state._bytes_by_axes.items():
                for axis in axes:
                    size *= sizes[axis] if axis in sizes else own[axis]
                total += size
        return total

    def export(self) -> dict[str, NDArray[Any]]:
        """Every stored member, by its stored path. The arrays are not copies."""
        return {path: state.as_array(name) for path, state, name in self.stored_members()}

    def stored_members(self, prefix: str = "") -> list[tuple[str, "State", str]]:
        """The dotted path of each scalar and array in a snapshot, its state and its attribute."""
        found: list[tuple[str, State, str]] = []
        for name, declared in self.declared.items():
            if declared.stored_as is None:
                continue
            if isinstance(part := getattr(self, name), State):
                found += part.stored_members(f"{prefix}{declared.stored_as}.")
            else:
                found.append((prefix + declared.stored_as, self, name))
        return found

    def as_array(self, name: str) -> NDArray[Any]:
        """A member itself, or for a scalar a copy in an array of one entry."""
        value = getattr(self, name)
        return np.array([value], self._scalars[name]) if name in self._scalars else value

    def verify(self) -> None:
        """After a load, raise ValueError unless what bounds cannot express holds too."""

    def walk(self) -> list["State"]:
        """This state and all that are nested in it."""
        found = [self]
        for state in found:
            found += (getattr(state, part.name) for part in state._parts)
        return found

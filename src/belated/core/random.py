"""Random numbers for kernels, from one word of state that snapshots carry."""

import numpy as np

from belated.core.arrays import U64
from belated.core.jit.compiled import inline_helper
from belated.core.state import State, stored


class Random(State):
    """SplitMix64 (Steele, Lea and Flood)."""

    word: U64 = stored("word", 1)

    def seed(self, seed: int) -> None:
        self.word[0] = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]


@inline_helper
def scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline_helper
def uniform_of(bits: np.uint64) -> float:
    """The draw from [0, 1) that these bits always give."""
    return float(scramble(bits) >> np.uint64(11)) * 2.0**-53


@inline_helper
def uniform(random: Random) -> float:
    """A draw from [0, 1)."""
    random.word[0] += np.uint64(0x9E3779B97F4A7C15)
    return uniform_of(random.word[0])


@inline_helper
def below(random: Random, bound: int) -> int:
    """A draw from 0, 1, ..., bound - 1."""
    return int(uniform(random) * bound)

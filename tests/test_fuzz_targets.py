"""The fuzzer's targets, without the fuzzer: on their seeds, which include what it has found."""

import pytest

from fuzz import targets


@pytest.mark.parametrize("name", targets.NAMES)
def test_no_seed_shows_a_fault(name):
    target = targets.load(name)
    accepted = [targets.check(target, seed) for seed in target.SEEDS]
    assert accepted[0], "a target that refuses everything checks nothing"
    assert all(isinstance(word, bytes) for word in target.WORDS)

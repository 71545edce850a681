"""The list of learners, and what is imported for each."""

import subprocess
import sys
from dataclasses import fields

import pytest

import belated
from belated.core.spec import LearnerSpec
from belated.learners.registry import LEARNERS, parse_learner


def test_every_listed_class_has_its_own_name_in_text():
    listed = {name: getattr(belated.learners, name) for name in belated.learners.__all__}
    del listed["Wrapped"], listed["register_network"]
    assert {LEARNERS[spec.name] for spec in listed.values()} == set(listed.values())
    assert len(LEARNERS) == len(listed)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_option_survives_its_text_form_and_has_limits(name):
    spec = LEARNERS[name]
    assert "__dataclass_fields__" in vars(spec), "it lacks the dataclass decorator"
    for declared in fields(spec):
        with pytest.raises(belated.BelatedError, match=declared.name):
            parse_learner(f"{name}:{declared.name}={10**400}")
        assert parse_learner(f"{name}:{declared.name}={declared.default}") == spec()
        assert not hasattr(LearnerSpec, declared.name)


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        ("selftrain", "Did you mean self-train"),
        ("wrapped", "no learner"),
        ("register_network", "no learner"),
        (belated.learners.DOGD, r"such as DOGD\(\)"),
        ("dogd:base=conv2d,channels=1024,length=4096", "Lower channels or length"),
    ],
)
def test_what_is_not_a_learner_is_explained(learner, reason):
    with pytest.raises(belated.BelatedError, match=reason):
        parse_learner(learner)


IMPORTS = """
import sys
import belated.cli, belated.learners.registry
assert "numba" not in sys.modules
belated.Model("dogd")
print(*(name for name in sys.modules if name.startswith("belated.learners.")))
"""


def test_a_run_imports_only_the_learner_that_it_uses():
    imported = subprocess.check_output([sys.executable, "-c", IMPORTS], text=True).split()
    last_parts = {name.rpartition(".")[2] for name in imported}
    assert "dogd" in last_parts
    assert last_parts.isdisjoint({"auto", "evolving", "foreign", "lach", "descent"})

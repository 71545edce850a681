"""Nothing public goes or changes, and nothing becomes public by accident."""

import pkgutil

import pytest

import belated.adapters
from belated.learners.bases.modules import BASES
from tests.compatibility.listing import Listing
from tests.compatibility.surface import LISTING


def test_the_surface_is_as_listed(monkeypatch):
    monkeypatch.setitem(BASES, "a-users-network", object())
    LISTING.check()


def test_each_adapter_is_in_a_listing():
    adapters = {module.name for module in pkgutil.iter_modules(belated.adapters.__path__)}
    assert adapters == {"river", "sklearn", "spark"}  # the last in tests/spark


@pytest.fixture
def listing_of(write):
    path = write("f()\n    1. a | b=2\ng()\n", "listing.txt")
    return lambda today: Listing(path, "the command", today.splitlines)


@pytest.mark.parametrize(
    "today", ["f()\n    1. a\ng()", "f()\n    1. a | b=3\ng()", "f()\n    1. a\ng()\n    b=2"]
)
def test_a_removal_or_a_change_is_a_break(listing_of, today):
    listing = listing_of(today)
    with pytest.raises(AssertionError, match=r"breaking change.*\n  f\(\) > b=2\n"):
        listing.check()
    with pytest.raises(SystemExit, match="breaking change"):
        listing.write()


def test_an_addition_fails_until_it_is_listed(listing_of):
    listing = listing_of("g()\nf()\n    1. a\n    b=2 | c=None")
    with pytest.raises(AssertionError, match=r"(?s)not in listing.txt.*c=None.*the command"):
        listing.check()
    listing.write()
    listing.check()
    assert listing.path.read_text().endswith("\nf()\n    1. a | b=2\n    c=None\ng()\n")

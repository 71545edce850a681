from datetime import timedelta

import pytest

from belated import BelatedError
from belated.core.units import parse_duration, parse_size


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (20, (20, False)),
        ("1e3", (1000, False)),
        ("30d", (2_592_000, True)),
        (" 1.5 Hours ", (5400, True)),
        (timedelta(minutes=2), (120, True)),
    ],
)
def test_durations(given, expected):
    assert parse_duration(given, "timeout") == expected


@pytest.mark.parametrize(("given", "expected"), [(4096, 4096), ("16MB", 16e6), ("1.5 kib", 1536)])
def test_sizes(given, expected):
    assert parse_size(given, "memory") == expected


def test_less_than_a_byte_is_no_size():
    with pytest.raises(BelatedError, match="not a size"):
        parse_size("0.5", "memory")


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
@pytest.mark.parametrize("given", ["", "-3", "1,5", "3 moons", "1e999", 10**400, True, None, "3M"])
def test_nonsense_is_refused_by_the_option_name(parse, given):
    with pytest.raises(BelatedError, match=r"^option is"):
        parse(given, "option")

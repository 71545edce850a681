"""Learner specs: one that is accepted survives its own text, and JSON as a snapshot holds it."""

import json
from dataclasses import fields

from belated.learners.registry import LEARNERS, parse_learner

SEEDS = [
    f"{name}:{','.join(f'{key}={value}' for key, value in kind().options().items())}".encode()
    for name, kind in LEARNERS.items()
]
WORDS = [*{f",{f.name}=".encode() for kind in LEARNERS.values() for f in fields(kind)}]
WORDS += [b"nan", b"inf", b"1e999", b"-0.0", b"1_0", b"off", b"\xd9\xa1", b"9" * 40]


def check(data: bytes) -> None:
    spec = parse_learner(data.decode(errors="surrogateescape"))
    try:
        options = json.loads(json.dumps(spec.options(), allow_nan=False))
        assert parse_learner(str(spec)) == spec == type(spec)(**options)
    except ValueError as error:  # which a refusal is, too
        raise AssertionError(f"{spec} does not read back: {error}") from None

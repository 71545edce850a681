"""One live event: it means what it does to the json module, and its canonical form is stable."""

import json

import msgspec

from belated.live.ingest.events import canonical, read_event
from belated.live.ingest.outcomes import answer

SEQUENCES = [
    b'{"id":1,"features":{"a":1.5,"b":"x","c":null,"d":true},"time":10,"weight":2}\n'
    b'{"id":1,"label":"yes","time":11,"event_id":"e"}\n{"id":"2","label":"no","time":12}\n'
    b'{"id":"2","features":{"a":-1e300},"time":1e9}',
    b'{"id":1,"key":"k","features":{"\\u00e9":[1]},"time":"2024-01-31T12:00:00+01:00"}\n'
    b'{"id":1,"key":7,"label":true,"time":"2024-01-31"}\n'
    b'{"id":1,"key":7,"features":{},"time":"9999-12-31 23:59"}',
    b'{"id":18446744073709551616,"label":-1}\n{"id":"","features":{"":0}}\n{"features":{"a":1}}',
    b'regression\n{"id":1.0,"features":{"a":2,"b":"x"},"time":1}\n{"id":1,"label":12,"time":2}\n'
    b'{"id":2,"features":{"b":7},"time":3,"censored":false}\n{"id":2,"label":-1e100,"time":4}\n'
    b'{"id":1,"censored":true,"time":5}',
    b'duration\n{"id":1,"features":{"a":["x","y"]},"label":null}\n{"id":1,"label":null}\n'
    b'{"id":2,"features":{"a":[]},"time":1.8e9}\n{"id":2,"censored":true,"time":1.9e9}',
    b'{"id":1,"features":{"t":"Two words","a":["x"]},"time":1}\n{"id":1,"label":0,"time":2}\n'
    b'{"id":2,"features":{"t":["x"],"a":"x"},"time":3}\n{"id":3,"features":{"t":7},"time":4}',
]
SEEDS = [line for sequence in SEQUENCES for line in sequence.split(b"\n")]
WORDS = [b'"key":', b'"time":', b'"label":', b'"weight":', b'"event_id":', b"null", b"NaN", b"{}"]
WORDS += [b"1e999", b"-0.0", b"\\ud800", b"\\u0000", b"9" * 40, b"0001-01-01T00:00+23:59", b"[[[["]
WORDS += [b'"censored":true', b'["x",""]', b"1e100", b"false"]


def check(data: bytes) -> None:
    event = read_event(data)
    content = canonical(event)
    try:
        assert canonical(read_event(content)) == content
        plain = json.loads(data)
    except ValueError as error:  # which a refusal is, too
        raise AssertionError(f"it does not read back: {error}") from None
    for name, value in msgspec.structs.asdict(event).items():
        given = None if value is msgspec.UNSET else value
        sent = plain.get(name) or None if name == "censored" else plain.get(name)
        assert name in ("key", "event_id") or given == sent, name
    amount = read_event(data, has_amounts=True) if type(event.label) in (int, float) else None
    assert amount is None or read_event(canonical(amount)).label == float(event.label)
    assert json.loads(answer(event, None))["id"] == event.id

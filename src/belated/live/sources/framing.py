"""The event in a broker's message, which a Schema Registry's serializer may have framed."""

import re

# Confluent's wire format: 0 and the schema's id, or 1 and its GUID. JSON begins with neither.
_FRAME = re.compile(rb"\x00.{4}|\x01.{16}", re.DOTALL)
_OBJECT = re.compile(rb"\s*\{")


def unframed(message: bytes) -> tuple[bytes, bytes, str]:
    """The frame, the event, and why it cannot be one. The first and the last may be empty."""
    if not message:
        return b"", b"", "The message is empty or a tombstone. Send one JSON object."
    if not (frame := _FRAME.match(message)):
        return b"", message, ""
    event = message[frame.end() :]
    refusal = (
        "The message has a Schema Registry's frame, but no JSON object in it. Avro and Protobuf "
        "cannot be read: use the JSON Schema serializer, or plain JSON."
    )
    return frame[0], event, "" if _OBJECT.match(event) else refusal

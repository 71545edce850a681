"""Text files brought to one form: UTF-8, no byte-order mark, lines ending in a line feed."""

import codecs

from belated.core.errors import InputError


def plain_utf8(source: str, data: bytes) -> bytes:
    remedy = "Save the file as UTF-8."
    try:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16").encode()
        elif not data.isascii():
            data.decode()
    except UnicodeError as error:
        row = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{source}, row {row}: the text is not UTF-8. {remedy}") from error
    if b"\0" in data:
        raise InputError(f"{source} is not UTF-8 text: it holds zero bytes. {remedy}")
    # Files joined end to end have marks in the middle; DOS programs end theirs with Ctrl-Z.
    data = data.replace(codecs.BOM_UTF8, b"").removesuffix(b"\x1a")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

"""Text files brought to one form: UTF-8, no byte-order mark, lines ending in a line feed."""

import codecs
from collections.abc import Iterator
from io import TextIOWrapper
from typing import NamedTuple

import numpy as np

from belated.io.formats.file import InputFile
from belated.io.table import row_error

MAX_ROW_BYTES = 1 << 22
_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What cannot be decoded becomes a zero byte, which is then refused with its line.
_AS_ZERO = "belated-zero"
codecs.register_error(_AS_ZERO, lambda error: ("\0", getattr(error, "end", 0)))


class Block(NamedTuple):
    text: bytes
    line: int  # the number of its first line


def first_text(file: InputFile, encoding: str | None) -> bytes:
    """Enough of the start to tell a format by."""
    return next(text_blocks(file, encoding, 1 << 18), Block(b"", 1)).text


def line_blocks(file: InputFile, encoding: str | None, size: int) -> Iterator[Block]:
    """Blocks of whole lines."""
    for block in text_blocks(file, encoding, size):
        if not block.text.endswith(b"\n"):
            problem = f"the line is longer than {MAX_ROW_BYTES >> 20} MB."
            line = block.line + block.text.count(b"\n")
            raise row_error(file.name, line, f"{problem} Check the file, or give --format.")
        yield block


def numbered_lines(block: Block) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers and without spaces around them."""
    lines = enumerate(map(str.strip, block.text.decode().split("\n")), block.line)
    return ((number, line) for number, line in lines if line)


def text_blocks(file: InputFile, encoding: str | None, size: int) -> Iterator[Block]:
    """Blocks that end with a line, unless it is longer than MAX_ROW_BYTES."""
    if encoding is None and b"\0" in file.head:
        import chardet  # its models take 0.2 s and 25 MB to load

        sample = file.head * 5 if len(file.head) < 10 else file.head  # it needs ten bytes
        encoding = chardet.detect(sample, include_encodings=_UNICODE)["encoding"]
    line, found = 1, encoding
    for text in _texts(file, encoding, size):
        if found is None and not text.isascii():  # the first line that is not ASCII decides
            first = next(row for row in text.split("\n") if not row.isascii())
            found = "UTF-8" if _is_utf8(first) else "Windows-1252"
        if found == "Windows-1252" and encoding is None:
            text = _as_windows_1252(text)
        data = text.replace("\ufeff", "").encode(errors=_AS_ZERO)  # joined files have many marks
        if (zero := data.find(b"\0")) >= 0:
            raise _not_text(file, line + data.count(b"\n", 0, zero), found)
        yield Block(data, line)
        line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _texts(file: InputFile, encoding: str | None, size: int) -> Iterator[str]:
    """With no encoding, bytes that are not UTF-8 come as lone surrogates."""
    errors = _AS_ZERO if encoding else "surrogateescape"
    with file.open() as content, TextIOWrapper(content, encoding or "utf-8", errors) as reader:
        try:
            while text := reader.read(size):
                text += (rest := reader.readline(MAX_ROW_BYTES))
                is_last = len(rest) < MAX_ROW_BYTES and not text.endswith("\n")
                yield text.removesuffix("\x1a") + "\n" if is_last else text  # DOS ends with Ctrl-Z
        except UnicodeError as error:  # UTF-16 with no mark to give its byte order
            raise _not_text(file, 1, encoding) from error


def _as_windows_1252(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    if len(data) > len(text):  # a line of UTF-8 would decode to nonsense
        rows = ("\0" if _is_utf8(row) or "\ufeff" in row else row for row in text.split("\n"))
        data = "\n".join(rows).encode(errors="surrogateescape")
    return data.decode("cp1252", _AS_ZERO)


def _is_utf8(row: str) -> bool:
    """Whether the row has characters beyond ASCII, and all of them were decoded."""
    return not row.isascii() and row.encode(errors="ignore").decode() == row


def _not_text(file: InputFile, line: int, encoding: str | None) -> Exception:
    remedy = "Name its encoding with --encoding, or save it as UTF-8."
    return row_error(file.name, line, f"the text is not {encoding or 'UTF-8'}. {remedy}")

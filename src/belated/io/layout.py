"""How a source is to be read: what the user says of it, and the size of its chunks."""

from dataclasses import dataclass

from belated.core.errors import ConfigError, shown

FORMATS = ("csv", "tsv", "parquet", "jsonl", "json", "xlsx", "arff", "libsvm")
# The text in one chunk. Typed chunks have a cell for every two of these bytes, as text has at most.
CHUNK_BYTES = 1 << 22
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class Layout:
    """What the user says of a file. None leaves it to be found out."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: int | None = None  # the row of column names, counting from 1; 0 if there is none
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise ConfigError(f"--format is {shown(self.format)}. Choose {', '.join(FORMATS)}.")
        if self.header is not None and not (type(self.header) is int and 0 <= self.header < 2**62):
            raise ConfigError(
                f"--header is {shown(self.header)}. Give the row of the column names, counting "
                "from 1, or 0 if there is none."
            )
        if self.separator is not None:
            object.__setattr__(self, "separator", _one_character(self.separator))
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, TypeError, ValueError) as error:
                raise ConfigError(
                    f"--encoding {shown(self.encoding)} is unknown. Give one such as utf-8, "
                    "utf-16-le or cp1250."
                ) from error


def _one_character(separator: str) -> str:
    character = _SEPARATORS.get(separator, str(separator))
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ConfigError(
            f"--separator is {shown(separator)}. Give one ASCII character other than a quote, "
            "or comma, semicolon, tab, pipe or space."
        )
    return character


def rows_per_chunk(chunk_bytes: int, width: int) -> int:
    return max(1, chunk_bytes // (2 * max(width, 1)))

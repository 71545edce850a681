"""The journal's tables."""

import math
import time
from array import array
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import zstandard

from belated.live.journal.database import FORMAT_VERSION, Database
from belated.live.journal.records import ClockAnchor, Entry, KeyRecord, Output, Receipt, Run
from belated.live.journal.settings import FolderSettings

# `facts` holds the settings. A run's `weight` is its `Run.cost`, and `received` is in seconds since
# 1970. Format 1 had no `received`.
_RECEIVED = "received REAL NOT NULL DEFAULT 0"
_SCHEMA = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    "CREATE TABLE keys (number INTEGER PRIMARY KEY, record BLOB NOT NULL)",
    "CREATE TABLE runs (first INTEGER PRIMARY KEY, key INTEGER NOT NULL, last INTEGER NOT NULL,"
    f" previous INTEGER NOT NULL, weight INTEGER NOT NULL, body BLOB NOT NULL, {_RECEIVED})",
    "CREATE INDEX runs_by_key ON runs (key, last, weight)",
    "CREATE TABLE receipts (last INTEGER PRIMARY KEY, identities BLOB NOT NULL,"
    " body BLOB NOT NULL)",
    "CREATE TABLE positions (source TEXT PRIMARY KEY, position BLOB NOT NULL) WITHOUT ROWID",
    "CREATE TABLE outbox (batch INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL)",
)
_run_bodies = msgspec.json.Decoder(tuple[list[Entry], ClockAnchor | None])
_receipt_bodies = msgspec.msgpack.Decoder(list[Receipt])
_outbox_bodies = msgspec.msgpack.Decoder(list[Output])


class Journal(Database):
    """Methods that write belong inside `transaction`. Every body is packed with a checksum."""

    def __init__(self, folder: Path, *, read_only: bool = False, is_frozen: bool = False) -> None:
        super().__init__(folder, read_only, is_frozen)
        self._pack = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self._unpack = zstandard.ZstdDecompressor().decompress

    def migrate(self) -> None:
        """Bring a journal of format 1 up to date, in a transaction of its own."""
        if self.is_new or self.version == FORMAT_VERSION:
            return
        with self.transaction():
            self._db.execute(f"ALTER TABLE runs ADD COLUMN {_RECEIVED}")
            self._db.execute("INSERT INTO facts VALUES ('migrated', ?)", (time.time(),))
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.version = FORMAT_VERSION

    def put_settings(self, settings: FolderSettings) -> None:
        if self.is_new:
            self._create(_SCHEMA)
        self._db.execute("REPLACE INTO facts VALUES ('settings', ?)", (self._json(settings),))

    def put_key(self, record: KeyRecord) -> None:
        self._db.execute("REPLACE INTO keys VALUES (?, ?)", (record.number, self._json(record)))

    def put_run(self, run: Run, received: float) -> None:
        body = self._json((run.entries, run.anchor))
        row = (run.first, run.key, run.last, run.previous, run.cost, body, received)
        self._db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def put_receipts(self, last: int, identities: list[int], receipts: list[Receipt]) -> None:
        body = self._pack(msgspec.msgpack.encode(receipts))
        row = (last, array("Q", identities).tobytes(), body)
        self._db.execute("INSERT INTO receipts VALUES (?, ?, ?)", row)

    def put_positions(self, positions: Mapping[str, str]) -> None:
        self._db.executemany("REPLACE INTO positions VALUES (?, ?)", positions.items())

    def put_outputs(self, outputs: Sequence[Output]) -> None:
        body = self._pack(msgspec.msgpack.encode(outputs))
        self._db.execute("INSERT INTO outbox (body) VALUES (?)", (body,))

    def drop_outputs(self, batch: int) -> None:
        self._db.execute("DELETE FROM outbox WHERE batch <= ?", (batch,))

    def drop_runs(self, key: int, upto: int, most: int) -> int:
        """The key's oldest runs up to that entry, `most` at most. It gives their count."""
        oldest = "SELECT first FROM runs WHERE key = ? AND last <= ? ORDER BY last LIMIT ?"
        statement = f"DELETE FROM runs WHERE first IN ({oldest})"
        return self._db.execute(statement, (key, upto, most)).rowcount

    def drop_receipts(self, upto: int) -> None:
        self._db.execute("DELETE FROM receipts WHERE last <= ?", (upto,))

    def drop_key(self, key: int) -> None:
        self._db.execute("DELETE FROM keys WHERE number = ?", (key,))

    def truncate(self, last: int) -> None:
        """Forget the entries after `last`, which is the end of a group, and their receipts."""
        self._db.execute("DELETE FROM runs WHERE first > ?", (last,))
        self._db.execute("DELETE FROM receipts WHERE last > ?", (last,))
        if self.last() < last:  # its receipt has left the window, and the numbering needs one
            self.put_receipts(last, [0], [(0, b"")])

    def timed_since(self) -> float:
        """Entries from before then have no time of receipt."""
        if self.version < FORMAT_VERSION:
            return math.inf
        rows = self._rows("SELECT value FROM facts WHERE name = 'migrated'")
        return rows[0][0] if rows else -math.inf

    def first_received(self, since: float) -> tuple[int, float] | None:
        """The first entry that was received at that time or later, and when."""
        query = "SELECT first, received FROM runs WHERE received >= ? ORDER BY first LIMIT 1"
        return next(iter(self._rows(query, since)), None)

    def settings(self) -> FolderSettings:
        with self._reading():
            ((body,),) = self._rows("SELECT value FROM facts WHERE name = 'settings'")
            return msgspec.json.decode(self._unpack(body), type=FolderSettings)

    def records(self) -> list[KeyRecord]:
        with self._reading():
            rows = self._rows("SELECT record FROM keys ORDER BY number")
            return [msgspec.json.decode(self._unpack(body), type=KeyRecord) for (body,) in rows]

    def last(self) -> int:
        """The number of the latest entry."""
        return self._rows("SELECT max(last) FROM receipts")[0][0] or 0

    def extent(self, key: int, after: int) -> tuple[int, int]:
        """The key's latest entry, and the cost of its runs, counting from `after`."""
        query = "SELECT max(last), sum(weight) FROM runs WHERE key = ? AND last > ?"
        ((last, cost),) = self._rows(query, key, after)
        return last or after, cost or 0

    def runs(self, key: int, after: int) -> Iterator[Run]:
        return self._runs("key = ? AND last > ? ORDER BY last", key, after)

    def runs_of_all_keys(self, after: int) -> Iterator[Run]:
        return self._runs("first > ? ORDER BY first", after)

    def _runs(self, condition: str, *arguments: int) -> Iterator[Run]:
        query = f"SELECT key, first, previous, weight, body FROM runs WHERE {condition}"
        with self._reading():
            for key, first, previous, cost, body in self._db.execute(query, arguments):
                yield Run(key, first, previous, cost, *_run_bodies.decode(self._unpack(body)))

    def identities(self, after: int) -> Iterator[tuple[int, "array[int]"]]:
        """Each group's last entry, and the identities of its entries."""
        query = "SELECT last, identities FROM receipts WHERE last > ? ORDER BY last"
        with self._reading():
            for last, packed in self._db.execute(query, (after,)):
                yield last, array("Q", packed)

    def receipts(self, number: int) -> dict[int, Receipt]:
        """Those of the group that entry `number` is in, by number."""
        query = "SELECT last, body FROM receipts WHERE last >= ? ORDER BY last LIMIT 1"
        with self._reading():
            ((last, body),) = self._rows(query, number)
            receipts = _receipt_bodies.decode(self._unpack(body))
            return dict(enumerate(receipts, last - len(receipts) + 1))

    def positions(self) -> dict[str, str]:
        return dict(self._rows("SELECT source, position FROM positions"))

    def outputs(self, after: int) -> tuple[int, list[Output]] | None:
        """The first batch after the one given, with its number."""
        query = "SELECT batch, body FROM outbox WHERE batch > ? ORDER BY batch LIMIT 1"
        with self._reading():
            for batch, body in self._rows(query, after):
                return batch, _outbox_bodies.decode(self._unpack(body))
        return None

    def _json(self, value: object) -> bytes:
        return self._pack(msgspec.json.encode(value))

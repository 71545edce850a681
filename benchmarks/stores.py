"""Embedded stores under the work that a spill gives them. RocksDB was chosen by this.

python -m benchmarks.stores FOLDER [--rows N]

Each new row is looked for and then written. Each label reads a random row and writes it back.
"""

import argparse
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lmdb
import numpy as np
import psutil

from belated.engine.spill.store import Store

_BATCH, _LABELS = 8192, 200_000
Read, Write = Callable[[list[bytes]], object], Callable[[Iterable[tuple[bytes, bytes]]], object]


def rocksdb(folder: Path) -> tuple[Read, Write]:
    store = Store(folder / "rocksdb", 64_000_000)
    return store.read, store.write


def sqlite(folder: Path) -> tuple[Read, Write]:
    db = sqlite3.connect(folder / "sqlite")
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA cache_size = -128000;"
        "CREATE TABLE rows (id BLOB PRIMARY KEY, record BLOB) WITHOUT ROWID"
    )

    def read(keys: list[bytes]) -> object:
        marks = ",".join("?" * len(keys))
        return db.execute(f"SELECT * FROM rows WHERE id IN ({marks})", keys).fetchall()

    def write(records: Iterable[tuple[bytes, bytes]]) -> None:
        with db:
            db.executemany("REPLACE INTO rows VALUES (?, ?)", records)

    return read, write


def lightning(folder: Path) -> tuple[Read, Write]:
    db = lmdb.open(str(folder / "lmdb"), map_size=2**36, sync=False, readahead=False)

    def read(keys: list[bytes]) -> object:
        with db.begin() as transaction:
            return transaction.cursor().getmulti(keys)

    def write(records: Iterable[tuple[bytes, bytes]]) -> None:
        with db.begin(write=True) as transaction:
            transaction.cursor().putmulti(records)

    return read, write


def measure(name: str, folder: Path, rows: int) -> str:
    rng, (read, write) = np.random.default_rng(0), STORES[name](folder)
    ids, names = rng.integers(2**63, size=rows), rng.integers(2**63, size=24)

    def run(batches: Iterable[np.ndarray], count: int) -> str:
        wall = cpu = 0.0
        for batch in batches:
            keys = np.sort(batch).astype(">u8").view("V8").tolist()
            values = rng.normal(size=(batch.size, 18)).view(np.int64)  # what will not compress
            records = (
                np.hstack([np.tile(names, (batch.size, 1)), values]).view("V336")[:, 0].tolist()
            )
            wall, cpu = wall - time.perf_counter(), cpu - time.process_time()
            read(keys)
            write(zip(keys, records, strict=True))
            wall, cpu = wall + time.perf_counter(), cpu + time.process_time()
        return f"{1e6 * wall / count:.1f} ({1e6 * cpu / count:.1f})"

    filling = run(np.split(ids, range(_BATCH, rows, _BATCH)), rows)
    disk = sum(it.stat().st_blocks * 512 for it in folder.rglob("*") if it.is_file()) / rows
    labelling = run(np.array_split(rng.permutation(ids)[:_LABELS], _LABELS // _BATCH), _LABELS)
    resident = psutil.Process().memory_info().rss / 1e6
    return f"| {name} | {filling} | {labelling} | {disk:.0f} | {resident:.0f} |"


STORES = {"RocksDB": rocksdb, "SQLite": sqlite, "LMDB": lightning}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--only", choices=STORES)
    arguments = parser.parse_args()
    print("| Store | µs a new row (CPU) | µs a label (CPU) | Bytes a row on disk | Resident MB |")
    for name in [arguments.only] if arguments.only else STORES:
        with (
            tempfile.TemporaryDirectory(dir=arguments.folder) as folder,
            ProcessPoolExecutor(1) as apart,
        ):
            print(apart.submit(measure, name, Path(folder), arguments.rows).result(), flush=True)


if __name__ == "__main__":
    main()

"""Start-up, as ratios to importing numba and polars in the same run.

    python -m benchmarks.startup [--learner SPEC]... [--runs N]

Each command is a new process with its bytecode compiled, as pip leaves it. A first replay has an
empty cache, and is run once. The other figures are medians of runs that take turns.
"""

import argparse
import os
import random
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter
from typing import NamedTuple

import belated

IMPORT = "`import numba, polars`"
ROWS = 1000


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float  # with those of any process that it started
    megabytes: float  # at the peak, of its largest process
    said_compiling: bool


def run(arguments: list[str], cache: Path) -> Run:
    places = {"NUMBA_CACHE_DIR": str(cache), "PYTHONPYCACHEPREFIX": str(cache.parent / "bytecode")}
    environment = os.environ | places | {"PYTHONDONTWRITEBYTECODE": ""}
    with TemporaryFile("w+") as errors:
        began = perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = perf_counter() - began, os.waitstatus_to_exitcode(status)
        errors.seek(0)
        said = errors.read()
    if process.returncode:
        raise SystemExit(f"{' '.join(arguments)} failed:\n{said}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Run(seconds, usage.ru_utime + usage.ru_stime, megabytes, "is compiling" in said)


def write_rows(path: Path) -> None:
    """Without NumPy or polars, since a child's peak memory starts from its parent's."""
    draw = random.Random(0)
    rows = ((draw.gauss(), draw.gauss(), draw.choice("abc")) for _ in range(ROWS))
    lines = (f"{x},{y},{kind},{x + y > 0}\n" for x, y, kind in rows)
    path.write_text("x,y,kind,label\n" + "".join(lines))


def measure(scratch: Path, learners: list[str], runs: int) -> dict[str, list[Run]]:
    write_rows(scratch / "rows.csv")
    replay = ["-m", "belated", "replay", str(scratch / "rows.csv"), "--delay", "10", "--learner"]
    unused = scratch / "unused"
    run(["-m", "compileall", "-q", str(Path(belated.__file__).parent)], unused)
    run([*replay, "dogd"], unused)  # leaves the bytecode of the libraries, numba's compiler too

    repeated = {
        IMPORT: (["-c", "import numba, polars"], unused),
        "`belated --help`": (["-m", "belated", "--help"], unused),
    }
    firsts = {}
    for at, learner in enumerate(learners):
        command = [*replay, learner], scratch / f"cache-{at}"
        firsts[f"First replay, `{learner}`"] = [run(*command)]
        repeated[f"Later replay, `{learner}`"] = command
        kernels = sorted(
            file.name.split(".", 1)[1].rsplit(".", 2)[0] for file in command[1].iterdir()
        )
        print(f"{learner} compiled {', '.join(kernels)}", file=sys.stderr)
    turns = [[run(*command) for command in repeated.values()] for _ in range(runs)]
    return dict(zip(repeated, map(list, zip(*turns, strict=True)), strict=True)) | firsts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", action="append")
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        results = measure(Path(scratch), options.learner or ["auto", "dogd"], options.runs)

    unit = median(each.seconds for each in results[IMPORT])
    print("| Command | Seconds | × the import | CPU seconds | Peak MB | Compiles |")
    print("|---|--:|--:|--:|--:|---|")
    for name, runs in results.items():
        seconds, cpu_seconds, megabytes, _ = map(median, zip(*runs, strict=True))
        compiles = "yes" if any(each.said_compiling for each in runs) else "no"
        print(
            f"| {name} | {seconds:.2f} | {seconds / unit:.1f} | {cpu_seconds:.2f} "
            f"| {megabytes:.0f} | {compiles} |"
        )


if __name__ == "__main__":
    main()

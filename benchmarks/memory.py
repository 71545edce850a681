"""Resident memory under a flood of new ids, categories and names, nine in ten never labelled.

    python -m benchmarks.memory [--learner SPEC] [--memory SIZE] [--rows N]

Linux only. The baseline is taken after a small model has loaded the compiled code.
"""

import argparse
import gc
import re
import warnings
from pathlib import Path
from random import Random

import belated


def resident(field: str) -> float:
    """In MB: "VmRSS" for now, "VmHWM" for the peak."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) * 1024 / 1e6


def flood(model: belated.Model, rows: int) -> None:
    random = Random(0)
    for row in range(rows):
        features = {f"x{j}": random.gauss() for j in range(6)}
        features |= {"user": f"user-{row}", f"sensor-{row}": 1.0, f"batch-{row // 50}": row % 7}
        model.observe(f"id-{row}", features)
        if row % 10 == 0 and row >= 100:
            model.label(f"id-{row - 100}", random.random() < 0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", default="auto")
    parser.add_argument("--memory", default="16MB")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", belated.BudgetWarning)
    flood(belated.Model(options.learner, memory="500KB"), 2000)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = resident("VmRSS")
    model = belated.Model(options.learner, memory=options.memory)
    flood(model, options.rows)
    grown, peak, stats = resident("VmRSS") - before, resident("VmHWM") - before, model.stats()
    print(f"resident memory grew by {grown:.1f} MB, at its peak by {peak:.1f} MB")
    print(f"the model counts {stats['bytes'] / 1e6:.1f} MB and evicted {stats['evicted']:,} rows")


if __name__ == "__main__":
    main()

"""Run the paper's experiments, and write their tables and figures.

    python -m benchmarks.lach DATA_FOLDER [--out FOLDER]
    python -m benchmarks.lach --quick

The quick mode checks that everything runs, on short made-up streams. Its numbers mean nothing.
"""

import argparse
import sys
import warnings
from pathlib import Path
from time import perf_counter

import torch

import belated
from benchmarks.lach import hints, regret, tables, tasks
from benchmarks.lach.page import Page


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", type=Path, nargs="?", help="the folder of benchmark data sets")
    source.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results/lach"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", belated.HealthWarning)  # these streams drift by design

    quick, page, began = arguments.quick, Page(arguments.out), perf_counter()
    groups = tasks.made_up() if quick else tasks.from_folder(arguments.data)
    study = regret.QUICK if quick else regret.FULL
    experiments = {
        "regret curves": lambda: regret.curves(page, study),
        "heat map": lambda: regret.heat_map(page, study),
        "wider ball": lambda: regret.wider_ball(page, study),
        "drift measure": lambda: regret.drift_measure(page, study),
        "ablation": lambda: regret.ablation(page, study),
        "pool policies": lambda: regret.pool_policies(page, study),
        "hint error": lambda: hints.hint_error(page, groups.iot),
        "tables": lambda: tables.compare(page, groups),
    }
    for name, experiment in experiments.items():
        experiment()
        print(f"{perf_counter() - began:5.0f} s  {name}", file=sys.stderr, flush=True)
    print(page.write())


if __name__ == "__main__":
    main()

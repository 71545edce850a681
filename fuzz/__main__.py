"""Fuzz each target in a process of its own: python -m fuzz SECONDS [TARGET]..."""

import argparse
import os
import subprocess
import sys

from fuzz.targets import NAMES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seconds", type=int, help="for each target")
parser.add_argument("targets", nargs="*", default=NAMES, help=", ".join(NAMES))
arguments = parser.parse_args()
if unknown := set(arguments.targets) - set(NAMES):
    parser.error(f"there is no target {', '.join(unknown)}")

# A kernel that indexes out of bounds then raises. Small tables are read fastest by one thread.
environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "POLARS_MAX_THREADS": "1"}
failed = []
for name in arguments.targets:
    command = [sys.executable, "-m", "fuzz.campaign", name, str(arguments.seconds)]
    if subprocess.run(command, env=environment).returncode:
        failed.append(name)
sys.exit(f"Faults in {', '.join(failed)}." if failed else 0)

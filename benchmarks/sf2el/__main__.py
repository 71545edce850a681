"""The SF2EL poster's three experiments, FESL's table and the table of missing features.

    python -m benchmarks.sf2el DATA_FOLDER [--out FOLDER]
    python -m benchmarks.sf2el --quick

Settings are chosen on seeds from 100, and scored on seeds 0 to 9. `--quick` runs everything
on a small synthetic set, to show that it works.
"""

import argparse
from pathlib import Path

from benchmarks.sf2el import poster, relatives
from benchmarks.sf2el.protocol import NEW_WIDTHS, read, swiss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", type=Path, nargs="?")
    source.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results/sf2el"), help="for the results")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.quick:
        tables = linear = gappy = {"swiss": swiss(300)}
        seeds, learners = range(2), ["ocds"]
    else:
        tables = {name: read(options.data, name) for name in NEW_WIDTHS}
        linear = {name: tables[name] for name in relatives.FESL_PUBLISHED}
        gappy = {name: tables[name] for name in ("magic04", "svmguide3")}
        seeds, learners = range(10), ["ocds", "olsf", "sf2el"]
    sections = poster.run_all(tables, seeds, options.out)
    sections.append(relatives.fesl_table(linear, seeds))
    sections.append(relatives.missing_table(gappy, learners, seeds[:5]))
    (options.out / "tables.md").write_text("\n".join(sections), encoding="utf-8")
    print(*sections, f"Tables and figures are in {options.out}.", sep="\n")


if __name__ == "__main__":
    main()

"""The SF2EL poster's experiments, a sweep of the label rate, and the tables of SF2EL's relatives.

    python -m benchmarks.sf2el DATA_FOLDER [--out FOLDER]
    python -m benchmarks.sf2el --quick

Settings are chosen on seeds from 100, and scored on seeds from 0. `--quick` runs everything
on a small synthetic set, to show that it works.
"""

import argparse
import warnings
from pathlib import Path

import belated
from benchmarks.sf2el import label_rates, poster, relatives
from benchmarks.sf2el.protocol import NEW_WIDTHS, read, swiss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", type=Path, nargs="?")
    source.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results/sf2el"), help="for the results")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    # The swaps and the small budgets are on purpose.
    warnings.simplefilter("ignore", belated.HealthWarning)
    warnings.simplefilter("ignore", belated.BudgetWarning)
    if options.quick:
        tables = linear = gappy = {"swiss": swiss(300)}
        seeds, learners = range(2), ["ocds"]
        roomy, rates = {}, (30,)
    else:
        tables = {name: read(options.data, name) for name in NEW_WIDTHS}
        linear = {name: tables[name] for name in relatives.FESL_PUBLISHED}
        gappy = {name: tables[name] for name in ("magic04", "svmguide3")}
        seeds, learners = range(10), ["ocds", "olsf", "sf2el"]
        roomy, rates = {"swiss": tables["swiss"], "spirals": swiss(10_000, 2)}, label_rates.PERCENTS
    sections = label_rates.run_all(tables, roomy, rates, seeds, options.out)
    sections.append(label_rates.methods_table(tables["swiss"], seeds))
    sections += poster.run_all(tables, seeds, options.out)
    sections.append(relatives.fesl_table(linear, seeds))
    sections.append(relatives.missing_table(gappy, learners, seeds[:5]))
    (options.out / "tables.md").write_text("\n".join(sections), encoding="utf-8")
    print(*sections, f"Tables and figures are in {options.out}.", sep="\n")


if __name__ == "__main__":
    main()

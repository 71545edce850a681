"""Which features matter?"""

from collections import defaultdict

import numpy as np

from belated.core.arrays import I64
from belated.engine.model import Model
from belated.evaluate.report.features import lengthened
from belated.evaluate.report.intervals import Interval, Runs
from belated.evaluate.report.probes import TRIALS, Probe
from belated.evaluate.report.scoring import OF_CLASSES, Scoring
from belated.evaluate.report.section import Chart, Section
from belated.evaluate.report.wording import counted, legible, listed, named

_SHORTLIST = 24  # features of a wide table that are shuffled alone
_DRAWN = 15


class Importance:
    """Permutation importance, probe by probe.

    A wide table is shuffled in random groups. A feature whose groups keep moving the answers
    is shortlisted, and is then shuffled alone.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._random = np.random.default_rng(0)
        self._rises: dict[int, dict[int, float]] = defaultdict(dict)  # by feature and probe
        self._blocks: list[int] = []  # each probe's last
        self._screening = np.zeros((0, 2))  # each feature's summed moves, and their count
        self.probes = 0
        self.is_screened = False

    def keep_blocks(self, count: int) -> None:
        self.probes = sum(block < count for block in self._blocks)

    def add(self, probe: Probe, block: int) -> None:
        if probe.amounts is None and len(self._model.classes) < 2:
            return
        self._screening = lengthened(self._screening, probe.features.max() + 1, 0)
        # Replacements for a feature that has gone would bring it back.
        present = np.unique(probe.features[np.isfinite(probe.table.values).any(1)])
        alone, groups = self._plan(present)
        rises, moves = probe.shuffle(self._model, [*alone[:, None], *groups])
        if np.isnan(rises).any():  # it has had no amount yet
            return
        self.probes += 1
        self._blocks.append(block)
        for feature, rise in zip(alone.tolist(), rises.tolist(), strict=False):
            self._rises[feature][self.probes] = rise
        if groups:
            moves[alone.size :] -= np.median(moves[alone.size :])  # what idle features add up to
            for group, move in zip([*alone[:, None], *groups], moves, strict=True):
                self._screening[group] += move, 1

    def _plan(self, present: I64) -> tuple[I64, list[I64]]:
        if present.size <= TRIALS:
            return present, []
        self.is_screened = True
        order = self._random.permutation(present)
        moved, count = self._screening[order].T
        order = order[np.argsort(-moved / np.maximum(count, 1), stable=True)]
        rest = self._random.permutation(order[_SHORTLIST:])
        return order[:_SHORTLIST], np.array_split(rest, TRIALS - _SHORTLIST)

    def ranked(self) -> list[tuple[int, Interval]]:
        """Features with their mean rise in the loss, the highest first."""
        means = {}
        for feature, by_probe in self._rises.items():
            if rises := [rise for probe, rise in by_probe.items() if probe <= self.probes]:
                means[feature] = Runs(np.array(rises), np.ones(len(rises))).interval()
        sure = [(feature, its) for feature, its in means.items() if its.margin is not None]
        return sorted(sure, key=lambda pair: -pair[1].estimate)


def importance_section(
    tallies: dict[str, Importance], best: str, names: list[str], scoring: Scoring
) -> Section:
    ranked = {name: tallies[name].ranked() for name in [best, *tallies]}
    if not ranked[best]:
        needs = "features, two classes" if scoring is OF_CLASSES else "features"
        return Section(f"It cannot be told: that takes {needs} and more scored rows.")
    clear = [(feature, its) for feature, its in ranked[best] if its.low > 0]
    answer = f"No single feature's effect on {named(best)} stands out from the noise."
    if clear:
        (top, rise), others = clear[0], [names[feature] for feature, _ in clear[1:3]]
        then = f", and then on {listed(others)}" if others else ""
        how = "most" if top == ranked[best][0][0] else "most clearly"
        answer = (
            f"{named(best)} relies {how} on {named(names[top])}, whose shuffling adds "
            f"{scoring.write(rise.estimate)} to its {scoring.name}{then}."
        )
    views: list[Chart] = [
        {
            "kind": "bars",
            "name": legible(name),
            "title": f"Extra {scoring.name} of {legible(name)} when a feature is shuffled",
            "unit": scoring.unit,
            "bars": [
                {
                    "name": legible(names[feature]),
                    "colour": [*tallies].index(name),
                    "value": rise.estimate,
                    "margin": rise.margin,
                }
                for feature, rise in its[:_DRAWN]
            ],
        }
        for name, its in ranked.items()
        if its
    ]
    method = (
        f"At {counted(tallies[best].probes, 'point')} in the stream, each learner answered rows "
        "that it had not seen yet, with one feature at a time taken from other rows. Lines are 95% "
        "intervals. A feature counts only while it is there, and features that carry the same "
        "information can hide one another."
    )
    if tallies[best].is_screened:
        method += (
            f" The {len(names):,} features were first shuffled in groups, and only the likeliest "
            "to matter alone."
        )
    return Section(answer, [{"kind": "views", "views": views}], method)

"""How far the mature rows reach. That is known only at the end, so tallies are kept by block."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from belated.core.arrays import I64
from belated.evaluate.report.scoring import OF_AMOUNTS, scoring_of
from belated.evaluate.report.timeline import Timeline
from belated.evaluate.report.wording import NOTHING_SCORED, counted, named, score

BLOCKS = 64


class Blocks:
    """Runs of the input's rows. Their length is a power of two, as that of a model's windows is."""

    def __init__(self, rows: int, earlier: int) -> None:
        """`earlier` counts the rows that the models had before."""
        self.length = 1 << (max(rows - 1, 0) // BLOCKS).bit_length()
        # A model also counts labels that have no row, and counts rows that share an id once.
        self._ordinals, self._positions = [earlier], [0]

    def of(self, positions: I64) -> I64:
        return np.minimum(positions // self.length, BLOCKS - 1)

    def mark(self, ordinal: int, position: int) -> None:
        """Note that a model had opened so many rows when so many of the input's had come."""
        if position > self._positions[-1]:
            self._ordinals.append(ordinal)
            self._positions.append(position)

    def mature(self, metrics: Mapping[str, Any]) -> int:
        """How many blocks are mature, by one learner's metrics."""
        windows, key = metrics["over_time"], scoring_of(metrics).key
        ends = [window["last_row"] for window in windows if window[key] is not None]
        if not ends:
            return 0
        if ends[-1] == windows[-1]["last_row"]:
            return BLOCKS
        return round(float(np.interp(ends[-1] + 1, self._ordinals, self._positions))) // self.length


def why_no_figures(metrics: Mapping[str, Any]) -> str:
    """For one learner's metrics that have none, or none of this input's rows."""
    if not metrics["scored"]:
        return NOTHING_SCORED
    if metrics.get("only_class") is not None:
        return f"every label so far is {named(metrics['only_class'])}"
    return "no row is mature yet"


def reach(metrics: Mapping[str, Any], timeline: Timeline) -> list[str]:
    """A caution, if the figures leave out any scored rows."""
    if metrics.get("only_class") is not None:
        return [
            "With one class, any answer would look perfect, so none is scored. If the other class "
            "is never reported, name it with --default-label, and set --timeout."
        ]
    newer = metrics["scored"] - metrics["mature"]
    if not newer:
        return []
    has_amounts = scoring_of(metrics) is OF_AMOUNTS
    slower = "the amounts that come late" if has_amounts else "the labels of a slower class"
    caution = f"The newest rows still lack {slower}. "
    if metrics["mature"]:
        until = f", up to {timeline.time(metrics['mature_until'])}"
        caution += (
            f"The figures in this report are those of the {metrics['mature']:,} mature rows"
            f"{until}, and leave out {counted(newer, 'newer labelled row')}."
        )
    else:
        caution += "No row is old enough yet to have had its label whatever its "
        caution += "size." if has_amounts else "class."
    if estimate := metrics.get("estimate"):
        caution += (
            f" As an estimate only, {estimate['rows']:,} newer rows will end with a log loss "
            f"near {score(estimate['log_loss'])}."
        )
    return [caution]

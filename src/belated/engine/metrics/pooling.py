"""The tallies behind several models' metrics, added up as if one model had scored all the rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from belated.core.arrays import F64
from belated.core.label import Label
from belated.engine.metrics.durations import Durations
from belated.engine.metrics.figures import Sums, figures, kind_of, named_classes
from belated.engine.metrics.histograms import RESOLUTIONS, lowest_bin, mirror
from belated.engine.metrics.mature_rows import MatureRows
from belated.engine.snapshot import container

_ARRAYS = ("labels", "losses", "hits", "support", "ranks")


@dataclass(frozen=True)
class Tallies:
    """As in `Scores`, but over the mature windows, and with a histogram for every class."""

    classes: list[Label]
    are_declared: bool
    scored: float
    mature: float
    unanswered: int
    labels: F64  # (classes,)
    losses: F64  # (3, 2)
    hits: F64  # (3, classes)
    support: F64  # (classes,)
    ranks: F64  # (classes, 2, bins)
    delays: Durations | None = None  # of a model with horizons

    @classmethod
    def none(cls) -> Self:
        ranks = np.zeros((0, 2, RESOLUTIONS[0]["bin"]))
        nothing = np.zeros(0)
        return cls([], False, 0, 0, 0, nothing, np.zeros((3, 2)), np.zeros((3, 0)), nothing, ranks)

    @classmethod
    def of(cls, rows: MatureRows, delays: Durations | None = None) -> Self:
        scores, sums, count = rows.scores, rows.sums(), len(rows.classes)
        ranks = sums.ranks
        if count <= 2:
            ranks = np.stack([mirror(ranks[1]), ranks[1]])
        return cls(
            rows.classes,
            rows.are_declared,
            float(scores.scored.sum()),
            sums.rows,
            scores.unanswered,
            scores.labels[:count].copy(),
            sums.losses,
            sums.hits[:, :count],
            sums.support[:count],
            ranks[:count],
            delays,
        )

    def plus(self, other: "Tallies") -> "Tallies":
        classes = sorted({*self.classes, *other.classes})
        bins = min(self.ranks.shape[2], other.ranks.shape[2])
        hits, support = np.zeros((3, len(classes))), np.zeros(len(classes))
        labels, ranks = np.zeros(len(classes)), np.zeros((len(classes), 2, bins))
        for part in (self, other):
            places = [classes.index(label) for label in part.classes]
            hits[:, places] += part.hits
            labels[places] += part.labels
            support[places] += part.support
            width = part.ranks.shape[2] // bins
            ranks[places] += part.ranks.reshape(len(places), 2, bins, width).sum(3)
            # A class that a model never met had probability 0 in all of its rows.
            unmet = np.setdiff1d(np.arange(len(classes)), places)
            ranks[unmet, 0, lowest_bin(bins)] += part.support.sum()
        mine, theirs = self.delays, other.delays
        return Tallies(
            classes,
            self.are_declared or other.are_declared,
            self.scored + other.scored,
            self.mature + other.mature,
            self.unanswered + other.unanswered,
            labels,
            self.losses + other.losses,
            hits,
            support,
            ranks,
            mine.plus(theirs) if mine and theirs else mine or theirs,
        )

    def report(self) -> dict[str, Any]:
        """Each key has its own windows and clock, so this has none of what depends on those."""
        kind = kind_of(self.classes, self.labels, self.support, self.are_declared)
        sums = Sums(self.mature, self.losses, self.hits, self.support, self.ranks)
        return figures(sums, kind, self.scored) | {
            "unanswered": self.unanswered,
            **named_classes(kind, self.classes, self.labels),
            **({"within": self.delays.within()} if self.delays else {}),
        }

    def to_bytes(self) -> bytes:
        header = {name: value for name, value in vars(self).items() if name not in _ARRAYS}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        if delays := header.pop("delays"):
            arrays["delays"] = np.frombuffer(delays.to_bytes(), np.uint8)
        return container.pack(header, arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        header, arrays = container.unpack(bytes(content), "A task's result")
        if "delays" in arrays:
            header["delays"] = Durations.from_bytes(arrays["delays"].tobytes())
        return cls(**{**arrays, **header})

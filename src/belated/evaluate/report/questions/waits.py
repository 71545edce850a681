"""How late are my labels, per class or size, and how many are pending or lost?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from belated.core.arrays import F64, I64
from belated.core.label import Label
from belated.engine.inputs.labels import MAX_CLASSES
from belated.evaluate.report.rows import Rows
from belated.evaluate.report.scoring import OF_AMOUNTS, scoring_of
from belated.evaluate.report.section import Cell, Chart, Metrics, Part, Section, Table, Tile
from belated.evaluate.report.wording import counted, duration, legible, named, percent

_PER_DOUBLING, _LOWEST, _HIGHEST = 16, -20, 64  # waits from 2**-20 to 2**64, within 4.4%
_BINS = (_HIGHEST - _LOWEST) * _PER_DOUBLING + 2  # the first is for no wait at all
_IN_A_CHART, _DRAWN, _LISTED = 6, 48, 12  # classes
_ENOUGH = 20  # labels that a class needs for its median to be quoted
_FATES = {
    "completed": ("Learned", "both halves came"),
    "pending_labels": ("Pending", "still waiting for a label"),
    "pending_features": ("Label only", "still waiting for features"),
    "defaulted": ("Defaulted", "timed out, and took the default label"),
    "expired": ("Expired", "lost to the timeout"),
    "evicted": ("Evicted", "left out of the sample, for lack of memory"),
    "unsampled": ("Unsampled", "labels of rows that were left out"),
    "censored": ("Censored", "their outcome will never be known"),
    "too_late": ("Too late", "labels that came after their row was let go"),
    "corrected": ("Corrected", "replaced an earlier or a default label"),
    "label_first": ("Label first", "learned, but not scored"),
}
_SHOWN_AT_ZERO = ("completed", "pending_labels", "expired", "evicted")


class Waits:
    """Histograms by class. Each bin keeps its sum too, so that a fixed delay reads exactly."""

    def __init__(self) -> None:
        classes = MAX_CLASSES + 1  # and a default label that no row has
        self.counts = np.zeros((classes, _BINS), np.int64)
        self._sums = np.zeros((classes, _BINS))
        self.longest = np.zeros(classes)
        self.never = np.zeros(classes, np.int64)

    def add(self, rows: Rows) -> None:
        has_class, is_silent = rows.is_first & (rows.outcomes >= 0), np.isnan(rows.waits)
        np.add.at(self.never, rows.outcomes[has_class & is_silent], 1)
        came = has_class & ~is_silent
        classes, waits = rows.outcomes[came], np.maximum(rows.waits[came], 0.0)
        doublings = np.log2(np.clip(waits, 2.0**_LOWEST, 2.0**_HIGHEST)) - _LOWEST
        bins = np.where(waits > 0, 1 + doublings * _PER_DOUBLING, 0).astype(np.int64)
        np.add.at(self.counts, (classes, bins), 1)
        np.add.at(self._sums, (classes, bins), waits)
        np.maximum.at(self.longest, classes, waits)

    @property
    def any_wait(self) -> bool:
        return bool(self.longest.any())

    def curve(self, classes: I64) -> tuple[F64, F64]:
        """Waits, and the share of these classes' labels that had come by each."""
        counts, sums = self.counts[classes].sum(0), self._sums[classes].sum(0)
        used = counts > 0
        return sums[used] / counts[used], counts[used].cumsum() / counts.sum()

    def quantile(self, classes: I64, share: float) -> float:
        waits, shares = self.curve(classes)
        return float(waits[np.searchsorted(shares, share)])

    def slowest(self) -> float:
        """The median wait of the slowest class that has enough labels, or else of all."""
        labels = self.counts.sum(1)
        groups = [*np.flatnonzero(labels >= _ENOUGH)[:, None]] or [np.flatnonzero(labels)]
        return max((self.quantile(it, 0.5) for it in groups if it.size), default=0.0)


def waits_section(
    tally: Waits, classes: list[Label], clock: str, metrics: Metrics, best: str
) -> Section:
    labels = tally.counts[: len(classes)].sum(1)
    rows = labels + tally.never[: len(classes)]
    order = np.argsort(-rows, stable=True)[: np.count_nonzero(rows)]
    stats = metrics[best]["stats"]
    has_sizes, drawn = scoring_of(metrics[best]) is OF_AMOUNTS, order[labels[order] > 0][:_DRAWN]
    noun = "amounts of" if has_sizes else "class"
    if has_sizes:  # the commonest, from the least up
        order[:_LISTED].sort()
        drawn.sort()
    pending, lost = round(stats["pending"] / stats["kept_share"]), stats["expired"]
    fates = f"{counted(pending, 'row is', 'rows are') if pending else 'no row is'} pending"
    fates += f" and {counted(lost, 'was', 'were') if lost else 'none was'} lost"
    if stats["evicted"]:
        fates = f"about {pending:,} rows are pending, and" if pending else "no row is pending, and"
        fates += f" {stats['evicted']:,} did not fit in memory"
    if not labels.any():
        answer = f"No row's label ever came; {fates}."
        return Section(answer, [_fates(metrics)], cautions=_cautions(stats))
    median, slow = (duration(tally.quantile(order, share), clock) for share in (0.5, 0.9))
    answer = f"Half of the labels come within {median} and nine in ten within {slow}"
    if median == slow:
        is_all = slow == duration(tally.longest.max(), clock)
        answer = f"{'All' if is_all else 'Nine in ten'} labels come within {slow}"
    if not tally.any_wait:
        answer = "No label comes later than its row"
    body: list[Part] = [_table(tally, classes, order, clock, has_sizes), _fates(metrics)]
    if tally.any_wait:
        parts = np.split(drawn, range(_IN_A_CHART, drawn.size, _IN_A_CHART))
        views = [
            _chart(tally, classes, part, clock, noun)
            | {"name": f"{at * _IN_A_CHART + 1} to {at * _IN_A_CHART + part.size}"}
            for at, part in enumerate(parts)
        ]
        body.insert(0, {"kind": "views", "views": views} if views[1:] else views[0])
    method = (
        "A wait runs from a row's features to its first label, and is 0 if the label came "
        "first; medians are exact to within 5%. Only labels that came are timed, so if the log "
        "ends before the slowest have come, true waits are longer."
    )
    if tally.any_wait and (count := np.count_nonzero(labels)) > _IN_A_CHART:
        which = f"the {_DRAWN} commonest of the" if count > _DRAWN else "all"
        method += (
            f" The chart has {which} {count:,} {'sizes' if has_sizes else 'classes'}, "
            f"{_IN_A_CHART} at a time: its buttons lead to the rest."
        )
    contrast = _contrast(tally, classes, np.flatnonzero(labels >= _ENOUGH), clock, noun)
    return Section(
        f"{answer}{contrast}; {fates}.",
        body,
        method,
        _cautions(stats),
        [Tile("Median label wait", median, f"nine in ten within {slow}")],
    )


def _contrast(tally: Waits, classes: list[Label], common: I64, clock: str, noun: str) -> str:
    """Names the slowest and quickest class, if they differ enough to bias a learner."""
    medians = {classes[c]: tally.quantile(np.array([c]), 0.5) for c in common}
    order = sorted(medians, key=medians.__getitem__)
    if not order or medians[order[-1]] <= 1.25 * medians[order[0]]:
        return ""
    quick, slow = (duration(medians[order[end]], clock) for end in (0, -1))
    return (
        f", with a median of {slow} for {noun} {named(order[-1])} against {quick} for {noun} "
        f"{named(order[0])}"
    )


def _chart(tally: Waits, classes: list[Label], drawn: I64, clock: str, noun: str) -> Chart:
    series = []
    for colour, c in enumerate(drawn):
        waits, shares = tally.curve(np.array([c]))
        name = f"{noun.capitalize()} {legible(classes[c])}"
        series.append({"name": name, "colour": colour, "x": waits.tolist(), "y": shares.tolist()})
    return {
        "kind": "waits",
        "title": "Share of labels that have come",
        "clock": clock,
        "series": series,
    }


def _table(tally: Waits, classes: list[Label], order: I64, clock: str, has_sizes: bool) -> Table:
    groups = {named(classes[c]): np.array([c]) for c in order[:_LISTED]}
    if order.size > _LISTED:
        rarer = ("rarer size", "rarer sizes") if has_sizes else ("rarer class", "rarer classes")
        groups[counted(order.size - _LISTED, *rarer)] = order[_LISTED:]
    lines = []
    for title, group in groups.items():
        labels, never = tally.counts[group].sum(), tally.never[group].sum()
        waits = ["-"] * 3
        if labels:
            ends = [
                *(tally.quantile(group, share) for share in (0.5, 0.9)),
                tally.longest[group].max(),
            ]
            waits = [duration(wait, clock) for wait in ends]
        lines.append([title, f"{labels:,}", *waits, f"{never:,}"])
    first = "Amount" if has_sizes else "Class"
    header = [first, "Labels", "Median wait", "Nine in ten", "Longest", "Never came"]
    columns = len(header) - (not tally.never.any())
    return Table(header[:columns], [line[:columns] for line in lines])


def _fates(metrics: Metrics) -> Part:
    """One set of counts, unless the learners' memory ran out at different points."""
    counts = {key: [its["stats"][key] for its in metrics.values()] for key in _FATES}
    counts = {key: its for key, its in counts.items() if key in _SHOWN_AT_ZERO or any(its)}
    if all(len(set(its)) == 1 for its in counts.values()):
        return [Tile(_FATES[key][0], f"{its[0]:,}", _FATES[key][1]) for key, its in counts.items()]
    lines: list[list[str | Cell]] = [
        [Cell(*_FATES[key]), *(f"{count:,}" for count in its)] for key, its in counts.items()
    ]
    return Table(["At the end", *map(named, metrics)], lines)


def _cautions(stats: Mapping[str, Any]) -> list[str]:
    if not stats["evicted"]:
        return []
    share = percent(stats["evicted"] / stats["rows"])
    return [
        f"Only a random sample of the pending rows was kept, and {share} of all rows were left out "
        "of it, so the model learned from fewer labels. The waits are those of every row, but "
        "the counts at the end are the sample's. Raise --memory, or set --spill or --timeout."
    ]

"""Which learner should I use, and by how much?

All of it is read from the metrics that `--json` prints, so the two cannot disagree.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from belated.evaluate.report.intervals import Interval, Runs
from belated.evaluate.report.maturity import reach, why_no_figures
from belated.evaluate.report.scoring import OF_AMOUNTS, Scoring, scoring_of
from belated.evaluate.report.section import Cell, Chart, Metrics, Part, Section, Table, Tile
from belated.evaluate.report.timeline import Timeline
from belated.evaluate.report.wording import (
    SAMPLED,
    counted,
    joined,
    legible,
    named,
    percent,
    percent_range,
)

_NEGLIGIBLE = 0.005  # of the loss
_FEW, _MOST = 3, 0.9  # stretches, and the share of the loss that one of more may have


@dataclass(frozen=True)
class Candidate:
    """A learner or a baseline."""

    name: str
    colour: int | str  # a learner's place in the user's order, or a baseline's name
    figures: Mapping[str, Any]
    windows: list[Mapping[str, Any]]

    @property
    def is_baseline(self) -> bool:
        return isinstance(self.colour, str)

    @property
    def scoring(self) -> Scoring:
        return scoring_of(self.figures)

    @property
    def loss(self) -> float:
        return float(self.figures[self.scoring.key])

    @property
    def words(self) -> str:
        return f"the {self.name.strip('()')} baseline" if self.is_baseline else named(self.name)

    def runs(self, figure: str | None = None) -> Runs:
        means = [window[figure or self.scoring.key] or 0.0 for window in self.windows]
        weights = [window["weight"] if window["mature"] else 0.0 for window in self.windows]
        return Runs(np.array(means), np.array(weights))

    def behind(self, other: "Candidate") -> Interval:
        mine, theirs = self.runs(), other.runs()
        if [w["first_row"] for w in self.windows] != [w["first_row"] for w in other.windows]:
            # One of them forgot ids and opened more rows, so their runs do not pair up.
            margins = [mine.interval().margin, theirs.interval().margin]
            margin = None if None in margins else sum(filter(None, margins))
            return Interval(self.loss - other.loss, margin)
        return replace(mine.minus(theirs), estimate=self.loss - other.loss)


def rank(metrics: Metrics) -> list[Candidate]:
    """The learners that were scored, best first, and then the baselines."""
    learners = [
        Candidate(name, place, its, its["over_time"])
        for place, (name, its) in enumerate(metrics.items())
        if its[scoring_of(its).key] is not None
    ]
    if not learners:
        return []
    best = min(learners, key=lambda one: one.loss)
    blank = dict.fromkeys([*best.scoring.figures, "estimate"])
    baselines = [
        Candidate(
            title,
            key,
            best.figures["baselines"][key],
            [{**window, **blank, **window["baselines"][key]} for window in best.windows],
        )
        for key, title in best.scoring.baselines.items()
    ]
    return sorted(learners + baselines, key=lambda one: (one.is_baseline, one.loss))


def ranking_section(ranked: list[Candidate], metrics: Metrics, timeline: Timeline) -> Section:
    if not ranked:
        first = next(iter(metrics.values()))
        start = (
            "None can be chosen"
            if first.get("only_class") is None
            else "There is nothing to choose"
        )
        return Section(f"{start}: {why_no_figures(first)}.", cautions=reach(first, timeline))
    best, scoring = ranked[0], ranked[0].scoring
    baseline = next(one for one in ranked if one.is_baseline)
    runs, rows = int(np.count_nonzero(best.runs().weights)), best.figures["mature"]
    cautions = reach(best.figures, timeline) + _cautions(ranked, metrics)
    method = (
        f"Scored on {counted(rows, 'row')}, each by the answer given at the time. {scoring.about}"
    )
    if any(one.behind(best).margin is None for one in ranked[1:]):
        scored = counted(rows, "scored row is", "scored rows are")
        answer = f"It is too soon to choose: {scored} too few to tell a lead from noise."
        tile = Tile("Rows scored", f"{rows:,}", "too few to choose a learner")
        return Section(answer, [replace(_table(ranked), best=None)], method, cautions, [tile])
    method += (
        f" Intervals are 95%, and come from comparing {runs} stretches of the stream, not "
        "single rows, because neighbouring rows tend to go wrong together. Gaps can be surer than "
        "the figures themselves, since a hard stretch is hard for all."
    )
    answer, verdict = _verdict(ranked, baseline)
    tiles = [Tile(f"Lowest {scoring.name}", named(best.name), verdict)]
    if baseline.loss > 0:
        change = best.loss / baseline.loss - 1
        way = "above" if change > 0 else "below"
        below = f"{percent(abs(change))} {way} the best baseline"
        tiles.append(Tile(scoring.title, scoring.write(best.loss), below))
    body: list[Part] = [_chart(ranked), _table(ranked)]
    return Section(answer, body, method, cautions, tiles)


def _verdict(ranked: list[Candidate], baseline: Candidate) -> tuple[str, str]:
    """The verdict in a sentence, and in a few words."""
    best, rival = ranked[:2]
    loss, write = best.scoring.name, best.scoring.write
    if baseline.loss <= best.loss:
        gap = best.behind(baseline)
        noise = ", a gap within the noise" if gap.low <= 0 else ""
        return (
            f"No learner beats {baseline.words}: its {loss} is {write(baseline.loss)}, and "
            f"{best.words} has {write(best.loss)}{noise}.",
            "does not beat the baseline",
        )
    if best.scoring is OF_AMOUNTS:
        closest = min(ranked, key=lambda one: one.figures["rmse"])
        if closest.figures["rmse"] < (1 - _NEGLIGIBLE) * best.figures["rmse"]:
            return (
                f"It depends: {best.words} has the lowest MAE, and {closest.words} the lowest "
                f"RMSE ({write(closest.figures['rmse'])} against {write(best.figures['rmse'])}). "
                "MAE favours answers near the median, so go by RMSE if means or totals matter.",
                "but not the lowest RMSE",
            )
    for other in ranked[1 : ranked.index(baseline) + 1]:  # the worse baseline is no rival
        if not (lead := other.behind(best)).is_clear:
            start = f"{best.words} has the lowest {loss}, but its lead of {_lead(best, other)}"
            start += f" over {other.words}"
            if lead.low > 0:
                return f"{start} is owed to the cold start.", "thanks to its start"
            interval = percent_range(lead, other.loss)
            return f"{start} is within the noise ({interval}).", "its lead is within the noise"
    if best.loss > (1 - _NEGLIGIBLE) * rival.loss:
        return (
            f"It hardly matters: the {loss} of {best.words} is only {_lead(best, rival)} below "
            f"that of {rival.words} ({percent_range(rival.behind(best), rival.loss)}).",
            f"level with {rival.words}",
        )
    answer = (
        f"Use {best.words}: its {loss} is {_lead(best, rival)} below that of {rival.words} "
        f"({percent_range(rival.behind(best), rival.loss)})"
    )
    if rival is not baseline:
        answer += f", and {_lead(best, baseline)} below the best baseline's"
    return f"{answer}.", f"{_lead(best, rival)} ahead of {rival.words}"


def _lead(best: Candidate, other: Candidate) -> str:
    return percent(1 - best.loss / other.loss if other.loss > 0 else 0.0)


def _cautions(ranked: list[Candidate], metrics: Metrics) -> list[str]:
    best, rival = ranked[:2]
    gap = best.behind(rival)
    cautions = best.scoring.cold_start(gap, f"for {best.words}", f"for {rival.words}")
    runs, is_of_amounts = best.runs(), best.scoring is OF_AMOUNTS
    totals = runs.means * runs.weights
    if is_of_amounts and np.count_nonzero(totals) > _FEW and totals.max() > _MOST * totals.sum():
        window = best.windows[totals.argmax()]
        cautions.append(
            f"Nearly all of the error is in rows {window['first_row']:,} to "
            f"{window['last_row']:,}, and hides the rest. Look there for a wrong amount."
        )
    stats = best.figures["stats"]
    if any(its["stats"]["evicted"] for its in metrics.values()):
        cautions.append(SAMPLED)
    if len({its["scored"] for its in metrics.values()}) > 1:
        counts = [f"{named(name)} on {its['scored']:,}" for name, its in metrics.items()]
        cautions.append(
            f"The learners were scored on different rows ({joined(counts)}), because their "
            "memory ran out at different points. That adds noise to the gaps between them."
        )
    if 2 * best.figures["scored"] < (rows := stats["rows"] - stats["evicted"]):
        which = "rows in the sample" if stats["evicted"] else "rows"
        cautions.append(
            f"Only {percent(best.figures['scored'] / rows)} of the {which} were scored. If those "
            "differ from the rest, so will these figures."
        )
    return cautions


def _chart(ranked: list[Candidate]) -> Chart:
    gaps = [(one, one.behind(ranked[0])) for one in ranked[1:]]
    return {
        "kind": "bars",
        "title": f"Extra {ranked[0].scoring.name}, compared with {legible(ranked[0].name)}",
        "unit": ranked[0].scoring.unit,
        "bars": [
            {
                "name": legible(one.name),
                "colour": one.colour,
                "value": gap.estimate,
                "margin": gap.margin,
            }
            for one, gap in gaps
        ],
    }


def _table(ranked: list[Candidate]) -> Table:
    scoring = ranked[0].scoring

    def cell(one: Candidate, key: str) -> Cell:
        text = scoring.cell(one.figures, key)
        if key not in (scoring.key, "accuracy"):
            return Cell(text)
        most = 1.0 if key == "accuracy" else np.inf
        return Cell(text, scoring.range(one.runs(key).after_cold_start(), 0, most))

    lines: list[list[str | Cell]] = [
        [one.name if one.is_baseline else one.words, *(cell(one, key) for key in scoring.figures)]
        for one in ranked
    ]
    return Table(["Learner", *scoring.figures.values()], lines, best=0)

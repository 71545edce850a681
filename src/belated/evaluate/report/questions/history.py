"""How did it do over time?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from belated.evaluate.report.intervals import Runs
from belated.evaluate.report.questions.ranking import Candidate
from belated.evaluate.report.section import Chart, Section
from belated.evaluate.report.timeline import Timeline
from belated.evaluate.report.wording import NOTHING_SCORED, legible

_FIGURES = ("log_loss", "accuracy", "brier", "auc", "estimate", "mae", "rmse", "pinball")


def history_section(ranked: list[Candidate], timeline: Timeline, is_resumed: bool) -> Section:
    if not ranked:
        return Section(f"There is nothing to follow: {NOTHING_SCORED}.")
    best, scoring = ranked[0], ranked[0].scoring
    runs = best.runs()
    used = np.flatnonzero(runs.weights)
    if used.size < 2:
        return Section("Too few rows were scored to show a change over time.")
    if is_resumed:
        timeline = Timeline(0)  # the earlier rows' times are not known, so all go by number
    # A model also counts labels that have no row.
    pace = timeline.count / best.figures["stats"]["rows"] if timeline.has_dates else 1.0

    def point(window: Mapping[str, Any]) -> dict[str, Any]:
        middle = (window["first_row"] + window["last_row"]) / 2
        figures = {
            key: window[key] for key in ("first_row", "last_row", *_FIGURES) if key in window
        }
        return {"x": timeline.place(pace * middle), **figures}

    chart: Chart = {
        "kind": "quality",
        "x": timeline.axis(),
        "series": [
            {"name": legible(one.name), "colour": one.colour, "windows": [*map(point, one.windows)]}
            for one in ranked
        ],
    }
    quarter = max(used.size // 4, 1)
    first, last = (
        Runs(runs.means[part], runs.weights[part]).mean
        for part in (used[:quarter], used[-quarter:])
    )
    worst = best.windows[used[runs.means[used].argmax()]]
    start = "at the very start"
    if worst is not best.windows[used[0]]:
        start = f"from {timeline.words(round(pace * worst['first_row']))}"
    answer = (
        f"{best.words} had the lowest {scoring.name} in {_wins(ranked)} of {used.size} stretches, "
        f"going from {scoring.write(first)} early on to {scoring.write(last)} lately, and did "
        f"worst, at {scoring.write(worst[scoring.key])}, {start}."
    )
    length = best.windows[0]["last_row"] + 1
    method = (
        f"Each point is a stretch of {length:,} rows; early on and lately are the first and last "
        "quarter of them. Where the baselines rise too, the stream got harder."
    )
    if best.figures["mature"] < best.figures["scored"]:
        method += " The lines end with the last mature stretch."
    if best.figures.get("estimate"):
        method += " Hollow points are only estimates, which allow for the labels still to come."
    return Section(answer, [chart], method)


def _wins(ranked: list[Candidate]) -> int:
    """The stretches in which no other learner or baseline did better than the first."""
    lowest: dict[int, float] = {}
    key = ranked[0].scoring.key
    for one in ranked:
        for window in one.windows:
            if window[key] is not None:
                start = window["first_row"]
                lowest[start] = min(lowest.get(start, np.inf), window[key])
    return sum(w[key] == lowest.get(w["first_row"], np.inf) for w in ranked[0].windows)

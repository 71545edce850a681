"""Findings in words: what was seen, since when, what the model does, and what the user should."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from belated.core.errors import BudgetWarning, HealthWarning, shown
from belated.core.units import format_size
from belated.engine.health import findings as codes
from belated.engine.health.findings import CODES, CURRENT, DAY, FIRST_DATE, LAST_DATE, Findings
from belated.engine.health.joining import BELIEVED, IN_DOUBT, SET_BACK
from belated.engine.inputs.events import TimeKind

_MOST_WARNINGS = 3  # of one code from one call, which may be a whole backtest
_UNITS = (("days", DAY), ("hours", 3600.0), ("minutes", 60.0))


class EvictionWarning(BudgetWarning, HealthWarning):
    """`pending_overflow` is both, and is told once."""


@dataclass(frozen=True)
class Narrator:
    findings: Findings
    time_kind: TimeKind | None
    classes: Sequence[object]
    name_of: Callable[[int], str]  # a feature's, by slot
    memory: int
    has_timeout: bool
    default_label: object
    is_auto: bool  # no other learner draws evidence from silence
    horizons: int = 0  # of a duration, whose Brier scores the monitor adds up
    has_amounts: bool = False
    spill_limit: int = 0  # if it has a spill folder
    limit_for_kept: float = 0.0  # the spill limit that the rows which are kept would need

    def current(self) -> list[dict[str, Any]]:
        held = sorted(at for at in self.findings.episodes() if at < CURRENT)
        return [self._finding(at) for at in held]

    def history(self) -> list[dict[str, Any]]:
        until = self.findings.until.tolist()
        return [
            self._finding(at, until=None if at < CURRENT else until[at])
            for at in self.findings.episodes()
        ]

    def warn(self, stacklevel: int) -> None:
        for text, kind in self.news():
            warnings.warn(text, kind, stacklevel=stacklevel + 1)

    def news(self) -> Iterator[tuple[str, type[Warning]]]:
        """The episodes that have begun since the last call."""
        findings, untold = self.findings, self.findings.untold.clip(max=_MOST_WARNINGS).tolist()
        findings.untold[:], findings.has_news = 0, False
        news = []
        for at in reversed(findings.episodes()):
            if untold[findings.code[at]]:
                untold[findings.code[at]] -= 1
                news.append(at)
        for at in reversed(news):
            code, text = findings.code[at], self._message(at)
            if at >= CURRENT:
                text += f" This ended at {self._time(findings.until[at])}."
            kind = EvictionWarning if code == codes.PENDING_OVERFLOW else HealthWarning
            yield f"{CODES[code]}: {text}", kind

    def _finding(self, at: int, **more: float | None) -> dict[str, Any]:
        code, since = CODES[self.findings.code[at]], float(self.findings.since[at])
        return {"code": code, "since": since, **more, "message": self._message(at)}

    def _message(self, at: int) -> str:
        code, since = CODES[self.findings.code[at]], self._time(self.findings.since[at])
        figures: list[Any] = self.findings.figures[at].tolist()
        if code.startswith("feature_"):
            figures[0] = self._features(at, int(figures[0]))
        return str(getattr(self, f"_{code}")(since, *figures))

    def _labels_stalled(self, since: str, feed: float, silence: float, usual: float) -> str:
        gaps = f"the longest recent gap was {self._span(usual)}" if usual else "they had no gaps"
        gaps = "none has ever come, although rows are timing out" if usual < 0 else gaps
        does = "The model goes on answering from the labels that it has"
        if self.is_auto:
            does += ", and takes this silence as no evidence about the waiting rows"
        if self.default_label is not None:
            does += (
                f". Rows still time out by the clock and are learned as {shown(self.default_label)}"
                ", until a late label corrects them"
            )
        elif self.has_timeout:
            does += ". Rows still time out by the clock, and their labels are then lost"
        return (
            f"The {self._labels(feed)} have stalled since {since}: none came for "
            f"{self._span(silence)}, and {gaps}. {does}. "
            "Check the job that sends the labels, and then send those that were held up."
        )

    def _label_rate_changed(self, since: str, feed: float, rate: float, usual: float) -> str:
        return (
            f"Since {since}, {self._labels(feed)} have come at {_rate(rate)} for 100 rows, against "
            f"the usual {_rate(usual)}. The model learns them as they come, so its answers "
            "may follow. Check whether labels are being lost, delayed or given by another rule; "
            "send any that are missing, and correct any that are wrong."
        )

    def _one_class_only(self, since: str, label: float, count: float, _: float) -> str:
        seen = f"All {count:,.0f} labels since {since} are {self._class(label)}"
        if self.default_label is not None:
            return (
                f"{seen}, which is the default label. The model learns to give every row that "
                "class, and its metrics mean nothing. Check that the other labels are sent, and "
                "that `default_label` (`--default-label`) is the class that stays silent for the "
                "whole `timeout` (`--timeout`)."
            )
        return (
            f"{seen}. The model learns to give every row that class, and its metrics mean nothing. "
            "If the other class never reports, set `timeout` and `default_label` (`--timeout` and "
            "`--default-label`), so that a row that stays silent takes it. If it is only slow, "
            "declare `classes` (`--classes`), and do not act on the answers until it has come."
        )

    def _new_class(self, since: str, label: float, others: float, labels: float) -> str:
        more = f", with {others:,.0f} more," if others else ""
        return (
            f"The class {self._class(label)} is new{more} since {since}, after "
            f"{labels:,.0f} labels. The model learns it as a class of its own, for good. If "
            "it is a misspelling, send those rows' labels again, spelt rightly, and declare "
            "`classes` (`--classes`) to have such labels refused."
        )

    def _labels_unmatched(self, since: str, share: float, late: float, _: float) -> str:
        seen = f"Since {since}, {share:.0%} of labels match no row"
        if 2 * late > share:
            return (
                f"{seen}, because their rows timed out, were evicted or were "
                "finished long ago. The model drops these labels. Unless they are repeats, "
                "give it a longer `timeout` or more `memory`."
            )
        return (
            f"{seen}. The model keeps each one in case its row comes, and learns nothing from it "
            'until then. Check that rows and labels have the same ids, of the same type: 7 and "7" '
            "differ. Then send the labels again."
        )

    def _time_doubted(self, since: str, outcome: float, time: float, now: float) -> str:
        advice = "Check the sender's clock, and that all times are in one unit."
        if outcome == BELIEVED:
            return (
                f"Times are in doubt since {since}: they leapt from {self._time(time)} to "
                f"{self._time(now)}. Enough events agreed, so the model has moved its clock, and "
                f"any time-outs have fired. {advice}"
            )
        if outcome == SET_BACK:
            return (
                f"Since {since}, rows have shown that the clock ran ahead. The model has set it "
                f"back from {self._time(time)} to {self._time(now)}, and ages rows from there. "
                f"{advice}"
            )
        does = (
            "holds its clock still until more events, or `advance`, bear that time out"
            if outcome == IN_DOUBT
            else "took the event but not its time, since later events did not bear it out"
        )
        return (
            f"Times are in doubt since {since}: an event had {self._time(time)} while the "
            f"clock stood at {self._time(now)}. The model {does}, so no row has timed out by it. "
            f"{advice}"
        )

    def _feature_shifted(self, since: str, names: str, doublings: float, _: float) -> str:
        factor = float(f"{2 ** min(abs(doublings), 1000):.1g}")
        return (
            f"Since {since}, the values of {names} have changed in size: about {factor:,g} times "
            f"{'more' if doublings > 0 else 'less'} than usual. The model rescales slowly and must "
            "learn the new values afresh, so its answers suffer meanwhile. Check whether a unit "
            "has changed upstream, and convert it back."
        )

    def _feature_missing(self, since: str, names: str, usual: float, _: float) -> str:
        return (
            f"Since {since}, most or all values of {names} are missing, where {usual:.0%} of rows "
            "had one. The model answers from the other features, and keeps what it has learned. "
            "Check the source, and whether a column has been renamed."
        )

    def _feature_constant(self, since: str, names: str, usual: float, _: float) -> str:
        return (
            f"Since {since}, the values of {names} have not changed, where {usual:.0%} of sampled "
            "rows differed from the one before. The model takes the stuck value as true. Check for "
            "a frozen source or a filled-in default, and send unknown values as missing."
        )

    def _pending_overflow(self, since: str, count: float, kept: float, _: float) -> str:
        limit = self.spill_limit or self.memory
        full = f"{'spill limit' if self.spill_limit else 'memory budget'} of {format_size(limit)}"
        for_all = (self.limit_for_kept if self.spill_limit else limit) / max(kept, 1e-6)
        needed = f"about {format_size(float(f'{for_all:.2g}'))}"
        remedy = (
            "Raise it, or set a" if self.spill_limit else "Raise it, set spill (--spill), or set a"
        )
        return (
            f"The {full} is full: since {since}, only a sample of the pending rows is kept, "
            f"{kept:.0%} of them now, and {count:,.0f} have been evicted. The sample is weighted, "
            f"so rates and metrics hold, but the model learns from fewer labels. To keep all that "
            f"wait now takes {needed}. {remedy} {'shorter ' if self.has_timeout else ''}timeout."
        )

    def _worse_than_baseline(self, since: str, loss: float, baseline: float, _: float) -> str:
        seen = "the majority baseline, which knows only the class rates: a log loss"
        advice = "for wrong labels, and backtest other learners"
        figures = f"of {loss:.3g} against {baseline:.3g}"
        if self.has_amounts:  # the monitor's losses have no unit that a user would know
            seen = "the running mean of the amounts: with the largest errors capped, an MAE"
            figures = f"{loss / baseline:.3g} times as large"
        elif self.horizons:
            seen = "a baseline that knows only the share of rows that end in time: a Brier score"
            advice = "for wrong times, and backtest on recent rows"
            figures = f"of {loss / self.horizons:.3g} against {baseline / self.horizons:.3g}"
        return (
            f"On the rows judged since {since}, the model does worse than {seen} {figures}. "
            "It goes on learning, and does not fall back on the baseline. "
            f"Look for another finding or {advice} before you rely on its answers."
        )

    def _labels(self, feed: float) -> str:
        return f"labels of class {self._class(feed - 1)}" if feed else "labels"

    def _class(self, number: float) -> str:
        return shown(self.classes[int(number)]) if 0 <= number < len(self.classes) else "?"

    def _features(self, at: int, count: int) -> str:
        names = [shown(self.name_of(it)) for it in self.findings.features[at].tolist() if it >= 0]
        if not names:
            return "a feature that is now forgotten"
        if count > len(names):
            names.append(f"{count - len(names):,} more")
        return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))

    def _time(self, time: float) -> str:
        if self.time_kind is TimeKind.ROWS:
            return f"row {time:,.0f}"
        is_number = self.time_kind is TimeKind.NUMBER
        if abs(time) > 6e10 or (is_number and not FIRST_DATE <= time <= LAST_DATE):
            return f"time {time:.13g}"
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(time))
        if is_number:
            return f"time {time:.0f} ({moment} UTC)"
        return f"{moment}{' UTC' if self.time_kind is TimeKind.AWARE else ''}"

    def _span(self, length: float) -> str:
        if self.time_kind is TimeKind.ROWS:
            return "1 row" if length == 1 else f"{length:,.0f} rows"
        if self.time_kind is TimeKind.NUMBER and not codes.is_dated(self.findings):
            return f"{length:.4g}"
        unit, size = next((it for it in _UNITS if length >= 2 * it[1]), ("seconds", 1.0))
        return f"{length / size:.3g} {unit}"


def _rate(for_a_row: float) -> str:
    return f"{float(f'{100 * for_a_row:.2g}'):g}"

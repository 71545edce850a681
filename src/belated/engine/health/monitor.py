"""All that the checks remember, and the pass that shows them each step.

The scorer's kernel makes the pass, so that an event costs no further call. The join may be ahead
of it, so it reads nothing but the steps.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.errors import require
from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.engine.health import classes, features, feeds, joining, quality
from belated.engine.health.classes import ClassMix
from belated.engine.health.features import WatchedFeatures
from belated.engine.health.feeds import ALL, Feeds
from belated.engine.health.findings import CURRENT, Findings
from belated.engine.health.joining import Joining
from belated.engine.health.quality import Quality
from belated.engine.health.recent import RecentAnswers, note_answer
from belated.engine.join import notices

_MOST_FEEDS, _MOST_EPISODES, _MOST_COHORTS, _MOST_WATCHED = 33, 64, 64, 1024
_FEWEST_COHORTS = 4
_CHECK_EVERY, _JUDGE_EVERY = 16, 128  # rows


class Monitor(State):
    has_classes: bool  # or else their checks are left out, and all labels are one feed

    findings: Findings = stored("findings")
    feeds: Feeds = stored("feeds")
    watched: WatchedFeatures = stored("watched")
    joining: Joining = stored("joining")
    quality: Quality = stored("quality")
    mix: ClassMix = stored("mix")
    recent: RecentAnswers = stored("recent")

    def fit(self, room: int, outputs: int) -> None:
        """Size the tables for `room` bytes. The findings and the feed of all labels always stay."""
        self.recent.fit(room // 3, outputs if self.has_classes else 1)
        sizes = {"episode": CURRENT, "feed": 1, "cohort": _FEWEST_COHORTS, "watched": 0}

        def take(axis: str, most: int, part: float) -> None:
            held = self.nbytes(sizes)
            each = self.nbytes(sizes | {axis: sizes[axis] + 1}) - held
            sizes[axis] += min(max(int(part * (room - held)) // each, 0), most)

        take("feed", min(outputs, _MOST_FEEDS - 1) * self.has_classes, 0.6)
        take("episode", _MOST_EPISODES, 0.15)
        take("cohort", _MOST_COHORTS - _FEWEST_COHORTS, 0.2)
        sizes["cohort"] -= sizes["cohort"] % 2
        take("watched", _MOST_WATCHED, 1.0)
        sizes["watched"] = 1 << sizes["watched"].bit_length() >> 1
        if sizes["watched"] != self.watched.sizes["watched"]:
            self.watch_afresh()
        if sizes["cohort"] < self.quality.sizes["cohort"]:
            self.quality.first = self.quality.next
        self.resize(sizes)

    def watch_afresh(self) -> None:
        """A feature's place in the table follows from its slot and the table's length."""
        self.watched.column[:], self.watched.high = -1, 0

    def verify(self) -> None:
        watched, findings = self.watched.column.size, self.findings
        require(watched & (watched - 1) == 0, "number of watched features")
        require(self.feeds.labels.size and findings.since.size >= CURRENT, "health tables")
        cohorts, span = self.quality.began.size, self.quality.next - self.quality.first
        require(cohorts >= 2 and cohorts % 2 == 0, "number of cohorts")
        require(0 <= span >> self.quality.shift <= cohorts, "cohorts in use")
        is_used = ~np.isnan(findings.since)
        require(np.isfinite(findings.figures[is_used]).all(), "figures of findings")


@inline_helper
def watch(monitor: Monitor, batch: StepBatch, i: int) -> None:
    """Take a step, once the scorer has given its losses to `quality.score`."""
    kind, findings = batch.kind[i], monitor.findings
    if not findings.has_begun and kind != steps.QUERY:
        findings.has_begun, findings.began = True, batch.time[i]
    if kind == steps.OPEN:
        findings.waiters += 1
        quality.open_row(monitor.quality, batch.ordinal[i], batch.time[i])
        note_answer(monitor.recent, batch, i, monitor.has_classes)
    elif _ends_wait(batch, i):
        quality.count_waiting(monitor.quality, batch.ordinal[i], -1.0)
    if steps.is_observation(kind):
        findings.rows += 1
        monitor.watched.skip -= 1
        if monitor.watched.skip < 0:
            features.sample(monitor.watched, findings, batch, i)
        if findings.rows % _CHECK_EVERY == 0:
            _check(monitor, batch, i, 0.0)
    elif kind == steps.COMPLETE and not math.isnan(batch.previous[i]):
        monitor.joining.matched += 1
        monitor.joining.has_matched = True
    elif kind == steps.DEFAULT:
        monitor.joining.timed_out += 1
    elif kind == steps.RECYCLE:
        features.forget(monitor.watched, findings, batch, i)
    elif kind == steps.NOTICE and not notices.is_label(batch.notice[i]):
        findings.now = batch.time[i]
        if batch.notice[i] == notices.ADVANCED:
            _check(monitor, batch, i, batch.previous[i])
        else:
            joining.take_notice(monitor.joining, findings, batch.notice[i], batch.previous[i])
    elif _brings_label(kind):
        _take_label(monitor, batch, i)


@inline_helper
def _ends_wait(batch: StepBatch, i: int) -> bool:
    """Of a row whose features came first."""
    kind = batch.kind[i]
    if kind == steps.COMPLETE:
        return math.isnan(batch.previous[i])
    if kind == steps.DROP:
        return math.isnan(batch.previous[i]) and math.isnan(batch.target[i])
    return bool(kind == steps.HOLD or kind == steps.DEFAULT)


@inline_helper
def _brings_label(kind: int) -> bool:
    is_learned = kind == steps.COMPLETE or kind == steps.CORRECT
    return is_learned or kind == steps.HOLD or kind == steps.LABEL_FIRST or kind == steps.NOTICE


@inline_helper
def _take_label(monitor: Monitor, batch: StepBatch, i: int) -> None:
    findings, kind, now = monitor.findings, batch.kind[i], batch.time[i]
    waited, is_unsampled = now - batch.opened[i], False
    if kind == steps.NOTICE and batch.notice[i] == notices.UNSAMPLED:
        waited, is_unsampled = math.nan, True
    label = steps.previous_label(batch, i) if kind == steps.NOTICE else steps.label(batch, i)
    feeds.note_label(monitor.feeds, findings, ALL, now, waited)
    if label + 1 < monitor.feeds.labels.size:
        feeds.note_label(monitor.feeds, findings, label + 1, now, waited)
    if is_unsampled:
        return
    if monitor.has_classes:
        classes.note_class(monitor.mix, findings, label, batch.classes, now, waited)
    monitor.joining.early += kind == steps.LABEL_FIRST
    monitor.joining.late += kind == steps.NOTICE
    joining.count_label(monitor.joining, findings, now)


@rare_helper
def _check(monitor: Monitor, batch: StepBatch, i: int, waiting: float) -> None:
    findings = monitor.findings
    findings.now = batch.time[i]
    has_default, timed_out = batch.default_class >= 0, monitor.joining.timed_out
    feeds.check_silence(monitor.feeds, findings, waiting, 0 if has_default else timed_out)
    if findings.rows % _JUDGE_EVERY == 0 or batch.kind[i] == steps.NOTICE:
        quality.judge(monitor.quality, findings, feeds.longest_delay(monitor.feeds), has_default)
    joining.clear_the_past(monitor.joining, findings, batch.is_crowded[i])
    if monitor.has_classes:
        classes.check_classes(monitor.mix, findings, batch.default_class, timed_out)

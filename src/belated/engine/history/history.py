"""Follows the join's steps: counts rows and outcomes as they come, and adds cells to each step.

A row's history is read before the row is counted, and is frozen, so that the row trains on the very
features that it was answered on. A *kind* of entity is one name in `entities`, such as "card".
"""

import math
from collections.abc import Sequence

import numpy as np

from belated.core import steps
from belated.core.arrays import BOOL, F32, F64, I16, I64, U8, U64
from belated.core.jit.compiled import helper, inline_helper, optional_helper, rare_helper
from belated.core.learner import Timing
from belated.core.random import scramble
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.engine import hash_table
from belated.engine.features import scaling
from belated.engine.features.vocabulary import Vocabulary, is_same_name, read_number
from belated.engine.history import amounts, entities, record, targets
from belated.engine.history.amounts import Amounts
from belated.engine.history.entities import Entities
from belated.engine.history.record import (
    AMOUNTS,
    CHANNELS,
    FEATURES,
    FIELDS,
    LONG_ROWS,
    MEANS,
    SCALES,
    Stream,
)
from belated.engine.inputs.hashes import name_hash
from belated.engine.inputs.inbox import Inbox

_UNIT, _MISSING = 1 / 256, -(2**15)  # of a frozen feature
_HAS_ROW, _HAS_AMOUNT = 1, 2  # and a further bit for each further amount
_HORIZON = 16_384  # gaps, or outcomes, that a running mean remembers
_CROWDED = 0.75  # of the vocabulary's slots
_FEWEST_ROWS = 3.0  # of an entity, for its id to get a slot that others need


class History(State):
    stream: Stream = stored("stream")
    entities: Entities = stored("entities")
    amounts: Amounts = stored("amounts")
    # By kind, of the times between an entity's rows: their count, and their geometric mean.
    gaps: I64 = stored("gaps", "entity_kind")
    gap: F64 = stored("gap", "entity_kind")
    overall: F64 = stored("overall", FIELDS)  # the record of all rows
    updated: float = stored("updated")  # when that was
    delays: int = stored("delays")  # that `stream.delay` is the mean of
    base_labels: F64 = stored("base_labels", 2)  # of the default class: reported, and timed out

    codes: F64 = stored("codes", "row", "id_column")  # NaN until it comes
    counted: U8 = stored("counted", "row", "entity_kind")
    frozen: I16 = stored("frozen", "row", "entity_kind", FEATURES, least=_MISSING)
    # Its age when its outcome came. -1 while it waits, and NaN if it stopped without one.
    reported: F32 = stored("reported", "row", "is_kept")
    terms: F32 = stored("terms", "row", "term")  # what its amount added to the sums

    column: U64 = scratch("id_column")  # the hash of its name
    has_column: BOOL = scratch("entity_kind", "id_column")
    lone_column: I64 = scratch("entity_kind")  # -1 for a kind with several
    given: F64 = scratch("id_column")  # the codes in the event at hand
    moment: float = scratch()  # and its own time
    record: F64 = scratch(FIELDS)
    features: F32 = scratch(FEATURES)
    unstored: I16 = scratch(FEATURES)  # as `frozen`, for a query

    def turn_on(self, kinds: Sequence[Sequence[str]], timing: Timing) -> None:
        """Each kind is given by the names of its columns."""
        columns = sorted({name for its in kinds for name in its})
        sizes = {
            "entity_kind": len(kinds),
            "id_column": len(columns),
        }
        self.resize(sizes | {"is_kept": 1, "term": 2 * timing.has_amounts})
        self.column[:] = np.array([*map(name_hash, columns)], np.uint64)
        self.has_column[:] = [[name in its for name in columns] for its in kinds]
        self.lone_column[:] = [columns.index(its[0]) if len(its) == 1 else -1 for its in kinds]
        self.stream.is_duration, self.stream.has_amounts = timing.is_duration, timing.has_amounts
        record.start(self.overall)


class NoHistory(History):
    """Is never turned on, so its helpers need not be compiled."""


@inline_helper
def is_on(history: History) -> bool:
    return bool(history.gap.size > 0)


@inline_helper
def has_room(history: History) -> bool:
    held = history.entities
    return bool(held.hash.size >= min(held.count + history.gap.size, held.limit))


@optional_helper
def read_ids(
    history: History, vocabulary: Vocabulary, inbox: Inbox, table_row: int, time: float
) -> None:
    """Take an event's ids. Once the vocabulary is crowded, have it pool the rare ones."""
    history.moment = time
    for p in range(history.column.size):
        history.given[p], vocabulary.pooled[p] = math.nan, 0
        for j in range(inbox.width):
            name = inbox.column_hash[j]
            if is_same_name(name, history.column[p]) and math.isnan(history.given[p]):
                history.given[p] = read_number(inbox.values, inbox.column_source[j], table_row)
    least = max(_FEWEST_ROWS, 8.0 * history.overall[LONG_ROWS] / vocabulary.limit)
    for kind in range(history.gap.size if vocabulary.count > _CROWDED * vocabulary.limit else 0):
        at = hash_table.get(history.entities.lookup, _key(history, kind, history.given))
        p = history.lone_column[kind]
        if p >= 0 and (at < 0 or history.entities.records[at, LONG_ROWS] < least):
            vocabulary.pooled[p] = history.column[p]


@helper
def _key(history: History, kind: int, codes: F64) -> np.uint64:
    """0 if an id is missing."""
    key = np.uint64(kind + 1)
    for p in range(history.column.size):
        if history.has_column[kind, p]:
            if math.isnan(codes[p]):
                return np.uint64(0)
            key = scramble(key + np.float64(codes[p]).view(np.uint64))
    return key


@optional_helper
def follow(history: History, vocabulary: Vocabulary, batch: StepBatch, i: int) -> None:
    """Take the step that has just been emitted."""
    kind, row, stream = batch.kind[i], batch.row[i], history.stream
    stream.channels = 1 if stream.has_amounts else min(batch.classes - 1, CHANNELS)
    reported, timed_out = history.base_labels[0], history.base_labels[1] + 1.0
    stream.silent = timed_out / (reported + timed_out) if batch.default_class >= 0 else 0.0
    if row < 0:
        if kind == steps.QUERY:
            _query(history, vocabulary, batch, i)
        return
    if steps.opens_row(batch, i):
        _open(history, row)
    if steps.is_observation(kind):
        _observe(history, vocabulary, batch, i)
    elif kind == steps.COMPLETE or kind == steps.HOLD or kind == steps.CORRECT:
        _end(history, batch, i, batch.importance[i] > 0.0)
    elif kind == steps.DEFAULT or kind == steps.DROP:
        history.base_labels[1] += kind == steps.DEFAULT
        _end(history, batch, i, False)
    has_features = steps.needs_answer(kind) or steps.is_labelled(kind) or kind == steps.WAIT
    for k in range(history.gap.size if has_features or batch.stop[i] > batch.start[i] else 0):
        _append(history.frozen[row, k], k, vocabulary, batch, i)


@inline_helper
def _open(history: History, row: int) -> None:
    history.reported[row, 0] = -1.0
    for p in range(history.column.size):
        history.codes[row, p] = math.nan
    for kind in range(history.gap.size):
        history.counted[row, kind] = 0
        for feature in range(FEATURES):
            history.frozen[row, kind, feature] = _MISSING


@helper
def _query(history: History, vocabulary: Vocabulary, batch: StepBatch, i: int) -> None:
    amounts.read(history.amounts, vocabulary, batch, batch.start[i])
    for kind in range(history.gap.size):
        key = _key(history, kind, history.given)
        if key != 0:
            _load_for_row(history, kind, key, batch.time[i])
            for feature in range(FEATURES):
                history.unstored[feature] = _MISSING
            _freeze(history, kind, 0, history.unstored)
            _append(history.unstored, kind, vocabulary, batch, i)


@helper
def _observe(history: History, vocabulary: Vocabulary, batch: StepBatch, i: int) -> None:
    """Of a row that comes in parts, each id and amount counts when it first comes."""
    row, now, stream, found = batch.row[i], batch.time[i], history.stream, history.amounts
    for p in range(history.column.size):
        if math.isnan(history.codes[row, p]):
            history.codes[row, p] = history.given[p]
    amounts.read(found, vocabulary, batch, batch.start[i])
    for kind in range(history.gap.size):
        key, counted = _key(history, kind, history.codes[row]), history.counted[row, kind]
        if key == 0:
            continue
        at = (
            _load_for_row(history, kind, key, now)
            if counted == 0
            else _load(history, kind, key, now)
        )
        history.counted[row, kind] = _freeze(history, kind, counted, history.frozen[row, kind])
        if counted == 0:
            _note_gap(history, kind, record.since_last(history.record))
            record.add_row(history.record, stream)
        for which in range(AMOUNTS):
            if (history.counted[row, kind] ^ counted) & _HAS_AMOUNT << which:
                record.add_amount(history.record, which, float(found.value[which]))
        if at >= 0 or counted == 0:
            at = at if at >= 0 else entities.admit(history.entities, key)
            history.entities.seen[at] = history.entities.seen[at] if counted else history.moment
            _save(history, at, now)
    if batch.kind[i] == steps.OPEN or not math.isnan(batch.target[i]):
        _advance_overall(history, now)
        record.add_row(history.overall, stream)
        record.set_usual(history.overall, stream)
    replaced = amounts.watch(found, vocabulary, batch, batch.start[i])
    if replaced:
        _forget_amounts(history, replaced)


@helper
def _advance_overall(history: History, now: float) -> None:
    if now > history.updated:
        gap, elapsed = _longest_gap(history), now - history.updated
        record.advance_rows(history.overall, gap, elapsed)
        record.advance_outcomes(history.overall, history.stream, gap, elapsed)
    history.updated = now


@inline_helper
def _longest_gap(history: History) -> float:
    longest = 0.0
    for kind in range(history.gap.size):
        longest = max(longest, history.gap[kind])
    return longest


@inline_helper
def _note_gap(history: History, kind: int, gap: float) -> None:
    if 0.0 < gap < math.inf:
        history.gaps[kind] = min(history.gaps[kind] + 1, _HORIZON)
        mean = history.gap[kind] or gap
        history.gap[kind] = mean * (gap / mean) ** (1.0 / history.gaps[kind])


@helper
def _end(history: History, batch: StepBatch, i: int, has_outcome: bool) -> None:
    """End the row's wait, if it still waits, and count or correct its outcome."""
    row, now, stream = batch.row[i], batch.time[i], history.stream
    reported, age = float(history.reported[row, 0]), max(now - batch.opened[i], 0.0)
    channel, value = _channel(batch, steps.label(batch, i)), 1.0
    if stream.is_duration:
        channel, value = 1, math.log2(batch.age[i] + (stream.delay or batch.age[i]) / 256 + 1e-30)
    wrong, has_amount = _channel(batch, steps.previous_label(batch, i)), stream.has_amounts
    changes = _set_terms(history, batch, i) if has_amount and has_outcome else (0.0, 0.0)
    ago = max(age - reported, 0.0) if reported >= 0.0 else 0.0
    for kind in range(history.gap.size + 1):
        if kind < history.gap.size:
            at = _load(history, kind, _key(history, kind, history.codes[row]), now)
            its, gap = history.record, history.gap[kind]
            if at < 0:
                continue
        else:
            _advance_overall(history, now)
            at, its, gap = -1, history.overall, _longest_gap(history)
        if reported < 0.0:
            record.end_wait(its, age)
            if not has_outcome and batch.kind[i] != steps.DEFAULT:
                record.stop_watching(its, stream, age)
        if has_outcome and reported >= 0.0:
            record.correct(its, gap, ago, wrong, channel, 1 if has_amount else CHANNELS)
        elif has_outcome:
            record.add_outcome(its, stream, channel, value)
        if has_outcome and has_amount:
            record.add_terms(its, gap, ago, changes, float(history.terms[row, 1]))
        if at >= 0:
            _save(history, at, now)
    if not reported >= 0.0:
        history.reported[row, 0] = age if has_outcome else math.nan
        stream.outcomes += has_outcome
        history.base_labels[0] += has_outcome and channel == 0
        if has_outcome and channel > 0:
            history.delays = min(history.delays + 1, _HORIZON // 16)
            stream.delay += (batch.age[i] - stream.delay) / history.delays
    record.set_usual(history.overall, stream)


@rare_helper
def _set_terms(history: History, batch: StepBatch, i: int) -> tuple[float, float]:
    """Of a row's amount. Returns how they have changed."""
    kept, is_new = history.terms[batch.row[i]], not history.reported[batch.row[i], 0] >= 0.0
    old = (0.0, 0.0) if is_new else (kept[0] + 0.0, kept[1] + 0.0)
    amount = batch.target[i] - batch.atom
    kept[0], kept[1] = (
        targets.terms(history.stream.targets, amount, is_new) if amount else (0.0, 0.0)
    )
    return kept[0] - old[0], kept[1] - old[1]


@inline_helper
def _channel(batch: StepBatch, label: int) -> int:
    """The default class, or else the first, is the base class 0, which needs no sums."""
    if batch.has_amounts:
        return int(label == steps.AMOUNT)
    base = max(batch.default_class, 0)
    return 0 if label == base else base if label == 0 else label


@helper
def _load(history: History, kind: int, key: np.uint64, now: float) -> int:
    """Put the entity's record as of now in `record`. Returns its place, or -1 if it is new."""
    held = history.entities
    at = hash_table.get(held.lookup, key)
    if at < 0:
        record.start(history.record)
        return -1
    for field in range(FIELDS):
        history.record[field] = held.records[at, field]
    if now > held.updated[at]:
        elapsed = now - held.updated[at]
        record.advance_outcomes(history.record, history.stream, history.gap[kind], elapsed)
    return at


@inline_helper
def _load_for_row(history: History, kind: int, key: np.uint64, now: float) -> int:
    """A row that is out of order counts by its distance, so no stray time stops a record."""
    at = _load(history, kind, key, now)
    if at >= 0:
        elapsed = abs(history.moment - history.entities.seen[at])
        record.advance_rows(history.record, history.gap[kind], elapsed)
    return at


@inline_helper
def _save(history: History, at: int, now: float) -> None:
    history.entities.updated[at] = now
    for field in range(FIELDS):
        history.entities.records[at, field] = history.record[field]


@helper
def _freeze(history: History, kind: int, counted: int, frozen: I16) -> int:
    """Read what is not yet `counted` from `record`. Returns all that is then."""
    features, values = history.features, history.amounts.value
    for feature in range(FEATURES):
        features[feature] = math.nan
    if counted == 0:
        record.read(history.record, history.stream, history.gap[kind], features)
    for which in range(AMOUNTS):
        if not (counted & _HAS_AMOUNT << which or math.isnan(values[which])):
            record.read_amount(history.record, which, float(values[which]), features)
            counted |= _HAS_AMOUNT << which
    for feature in range(FEATURES):
        if not math.isnan(features[feature]):
            frozen[feature] = math.floor(min(max(features[feature], -127.0), 127.0) / _UNIT + 0.5)
    return counted | _HAS_ROW


@helper
def _append(frozen: I16, kind: int, vocabulary: Vocabulary, batch: StepBatch, i: int) -> None:
    scales, cell, is_new = vocabulary.scales, batch.cells, steps.is_observation(batch.kind[i])
    is_sampled = batch.ordinal[i] % scaling.SAMPLING == 0
    for feature in range(FEATURES):
        if frozen[feature] != _MISSING:
            slot, raw = kind * FEATURES + feature, frozen[feature] * _UNIT
            value = scaling.scaled(scales, slot, raw)
            if is_new and (is_sampled or scales.seen[slot] < scaling.WARM):
                scaling.learn(scales, slot, raw, value)
            batch.slot[cell] = batch.column[cell] = slot
            batch.value[cell], batch.raw[cell] = value, raw
            cell += 1
    batch.cells = batch.stop[i] = cell


@rare_helper
def _forget_amounts(history: History, replaced: int) -> None:
    for field in range(AMOUNTS * SCALES):
        for at in range(history.entities.count if replaced >> field // SCALES & 1 else 0):
            history.entities.records[at, MEANS + field] = math.nan

"""Which columns are confirmed, and when each came and went, from their presence alone."""

from belated.core.arrays import I32, I64, U8
from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch

# A column's status. A CANDIDATE or GONE column that is seen often enough is CONFIRMED for one step,
# and then STEADY. It is UNLISTED instead if the list of watched columns is full.
CANDIDATE, GONE, CONFIRMED, STEADY, UNLISTED = range(5)
SIGHTINGS = 5  # so many, each at most two rows after the last, confirm a column
PATIENCE = 24  # rows of absence after which a column that never missed a row has gone
_MOST_PATIENCE = 2000
_EXPECTED_SIGHTINGS = 8.0  # a column is a newcomer if it would have had so many before its first


class Presence(State):
    """Rows count from 1 here, so that 0 means never."""

    rows: int = stored("rows")
    listed: int = stored("listed", most="tracked")  # entries of `columns` ever used
    columns: I32 = stored("columns", "tracked", fill=-1, refers="slot")  # confirmed, gone or not

    status: U8 = stored("status", "slot", most=UNLISTED)
    streak: U8 = stored("streak", "slot")  # sightings towards its confirmation
    # Its index in `columns`, or -1.
    position: I32 = stored("position", "slot", fill=-1, most=lambda it: it.columns.size - 1)
    born: I64 = stored("born", "slot")  # the first row that had it
    last: I64 = stored("last", "slot")  # the latest row that had it
    went: I64 = stored("went", "slot")  # the last row before it was found to have gone
    seen_before: I64 = stored("seen_before", "slot")  # sightings up to its latest gap
    resumed: I64 = stored("resumed", "slot")  # the row that ended that gap
    missed: I64 = stored("missed", "slot")  # rows in its gaps, but for those while it was GONE
    longest: I32 = stored("longest", "slot")  # its longest gap, in rows


@inline_helper
def note_row(presence: Presence, batch: StepBatch, i: int) -> bool:
    """Count a row, and say whether any of its columns awaits confirmation."""
    presence.rows += 1
    now, last, status = presence.rows, presence.last, presence.status
    for k in range(batch.start[i], batch.stop[i]):
        column = batch.column[k]
        if column < batch.history_slots:  # they are the engine's own, and never replaced
            break
        if last[column] + 1 != now or status[column] < CONFIRMED:
            return _note_rest(presence, batch, k, batch.stop[i])
        last[column] = now
    return False


@rare_helper
def _note_rest(presence: Presence, batch: StepBatch, start: int, stop: int) -> bool:
    now, has_candidate = presence.rows, False
    for k in range(start, stop):
        column = batch.column[k]
        if column < batch.history_slots:
            break
        if presence.last[column] + 1 != now or presence.status[column] < CONFIRMED:
            has_candidate |= _note_irregular(presence, column)
        presence.last[column] = now
    return has_candidate


@inline_helper
def _note_irregular(presence: Presence, column: int) -> bool:
    """Count a column that is unconfirmed or ends a gap, and say whether it was unconfirmed."""
    now, last = presence.rows, presence.last[column]
    gap = now - last - 1
    if last == 0:
        presence.born[column] = presence.resumed[column] = now
    elif gap > 0:
        presence.seen_before[column] += last - presence.resumed[column] + 1
        presence.resumed[column] = now
        presence.missed[column] += gap if presence.status[column] != GONE else 0
        presence.longest[column] = max(presence.longest[column], min(gap, _MOST_PATIENCE))
    if presence.status[column] >= CONFIRMED:
        return False
    presence.streak[column] = presence.streak[column] + 1 if gap <= 1 else 1
    if presence.streak[column] == SIGHTINGS:
        presence.streak[column] = 0
        presence.status[column] = CONFIRMED if _add_to_list(presence, column) else UNLISTED
    return True


@inline_helper
def _add_to_list(presence: Presence, column: int) -> bool:
    """List the column in a free position, or else in that of the column longest gone."""
    if presence.position[column] >= 0:
        return True
    position, oldest = presence.listed, presence.rows
    if position < presence.columns.size:
        presence.listed += 1
    else:
        for at in range(presence.listed):
            other = presence.columns[at]
            if other < 0:
                position = at
                break
            if presence.status[other] == GONE and presence.went[other] < oldest:
                position, oldest = at, presence.went[other]
        if position == presence.listed:
            return False
        if presence.columns[position] >= 0:
            presence.position[presence.columns[position]] = -1
    presence.columns[position], presence.position[column] = column, position
    return True


@inline_helper
def presence_rate(presence: Presence, column: int) -> float:
    """The share of rows that had the column, from its first to its latest."""
    seen = presence.seen_before[column] + presence.last[column] - presence.resumed[column] + 1
    return float(seen / (seen + presence.missed[column]))


@inline_helper
def is_newcomer(presence: Presence, column: int) -> bool:
    """Whether a confirmed column came later than chance can explain."""
    expected = (presence.born[column] - 1) * presence_rate(presence, column)
    return bool(expected >= _EXPECTED_SIGHTINGS)


@inline_helper
def is_overdue(presence: Presence, column: int) -> bool:
    """Whether a column has been absent for so long, by its own record, that it has gone."""
    absent = presence.rows - presence.last[column]
    return bool(
        absent > PATIENCE
        and absent > PATIENCE / presence_rate(presence, column) + 2 * presence.longest[column]
    )


@inline_helper
def is_missed(presence: Presence, column: int) -> bool:
    """Whether a column's absence is unusual for it, though it may yet be a brief one."""
    return bool(presence.rows - presence.last[column] > 2 * presence.longest[column])


@rare_helper
def forget_column(presence: Presence, column: int) -> None:
    if presence.position[column] >= 0:
        presence.columns[presence.position[column]] = -1
    presence.position[column] = -1
    presence.status[column] = presence.streak[column] = presence.longest[column] = 0
    presence.born[column] = presence.last[column] = presence.went[column] = 0
    presence.seen_before[column] = presence.missed[column] = 0

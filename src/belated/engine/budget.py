"""How one budget in bytes is shared out, and what each share then holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from belated.core.errors import ConfigError
from belated.core.learner import Learner
from belated.core.state import State
from belated.core.units import format_size
from belated.engine.hash_table import ENTRY_BYTES
from belated.engine.join.rows import FINGERPRINT_BYTES
from belated.engine.join.state import Join
from belated.engine.scorer import Scorer

MIN_MEMORY = 32_000
SHARES = {
    "pending": 0.40,
    "finished": 0.11,
    "fingerprints": 0.06,
    "features": 0.14,
    "learner": 0.21,
    "metrics": 0.08,
}
# What the other shares give to the entities, if any are named.
_FOR_ENTITIES = {"pending": 0.08, "finished": 0.02, "features": 0.06}
_MIN_SLOTS, _MIN_ENTITIES = 4, 16
_LEAST_FOR_HEALTH, _MOST_FOR_HEALTH = 1100, 16_384  # bytes that the metrics leave of their share
_MOST_FOR_MONITOR = 256_000
_MAX_ENTRIES = 2**29  # row and slot numbers are 32-bit
_NOTHING = dict.fromkeys(("row", "slot", "block", "bucket", "fingerprint", "entity"), 0)


@runtime_checkable
class Borrower(Protocol):
    """A learner that may be told to take bytes from the pending rows' share."""

    borrow: float  # the most that it takes, as a part of that share

    def spend(self, sizes: Mapping[str, int], loan: int) -> dict[str, int]:
        """Longer axes than those of `sizes`, for at most `loan` more bytes."""


@dataclass(frozen=True)
class Budget:
    """All counts are logical: what the contents need, whatever the arrays' capacities."""

    outputs: int  # that the arrays have room for
    pending: int  # bytes
    finished: int  # bytes
    fingerprints: int
    slots: int
    entities: int
    entity_bytes: int
    row_bytes: int
    block_bytes: int
    slot_bytes: int
    learner: int  # bytes
    loan: int  # bytes of the pending share that the learner holds; `pending` is the rest
    spare: int  # bytes that the learner and the metrics will never use, for the pending rows
    learner_plan: dict[str, int]
    scorer_plan: dict[str, int]


def output_capacity(outputs: int) -> int:
    """2, 3, 4, 6, 8, 12, ...: few enough steps that arrays seldom have to be widened."""
    capacity = 2
    while capacity < outputs:
        capacity += 1 << (capacity.bit_length() - 2)
    return capacity


def share_out(memory: int, outputs: int, join: Join, learner: Learner, scorer: Scorer) -> Budget:
    """Changes nothing. Raises ConfigError if `memory` cannot hold that many outputs."""
    share = {part: int(memory * fraction) for part, fraction in SHARES.items()}
    has_entities, share["entities"] = join.vocabulary.pinned > 0, 0
    for part, fraction in _FOR_ENTITIES.items() if has_entities else ():
        share[part] -= int(memory * fraction)
        share["entities"] += int(memory * fraction)
    capacity = output_capacity(max(outputs, learner.least_outputs))
    plan = learner.plan(share["learner"], capacity)
    empty = {**plan, **_NOTHING, "output": capacity}

    def cost(axis: str, *states: State) -> int:
        return sum(state.nbytes(empty | {axis: 1}) - state.nbytes(empty) for state in states)

    slot_bytes = cost("slot", join, learner) + ENTRY_BYTES
    row_bytes = cost("row", join, learner, scorer) + ENTRY_BYTES
    block_bytes, entity_bytes = cost("block", join), cost("entity", join) + ENTRY_BYTES
    entities = (share["entities"] - _fixed_history(join)) // entity_bytes
    health = min(max(share["metrics"] // 4, _LEAST_FOR_HEALTH), _MOST_FOR_HEALTH)
    plans = (scorer.plan(share["metrics"] - it, capacity) for it in (health, _LEAST_FOR_HEALTH, 0))
    scorer_plan = next(filter(None, plans), None)
    # In the smallest budgets, a learner's fixed state may take some of the fingerprints' share.
    borrowed = max(learner.nbytes(empty) - share["learner"], 0)
    if (
        scorer_plan is None
        or borrowed > 0.75 * share["fingerprints"]
        or share["features"]
        < (_MIN_SLOTS * (1 + 7 * has_entities) + join.vocabulary.pinned) * slot_bytes
        or (has_entities and entities < _MIN_ENTITIES)
    ):
        many = f" with {max(outputs, 2)} {scorer.outputs_name}" if scorer.outputs_name else ""
        many += " and these entities" * has_entities
        raise ConfigError(
            f"A memory budget of {format_size(memory)} is too small for this learner{many}. "
            "Give the model more memory."
        )
    slots, loan = min(share["features"] // slot_bytes, _MAX_ENTRIES), 0
    if isinstance(learner, Borrower):
        full = empty | {"slot": slots}  # the loan also pays for what each feature then costs more
        longer = learner.spend(full, int(learner.borrow * share["pending"]))
        plan, loan = plan | longer, learner.nbytes(full | longer) - learner.nbytes(full)
    spare = share["metrics"] - _MOST_FOR_MONITOR - scorer.nbytes(empty | scorer_plan)
    spare = max(spare, 0) + max(share["learner"] - learner.nbytes(empty), 0) * (not learner.grows)
    return Budget(
        outputs=capacity,
        pending=min(share["pending"] - loan, _MAX_ENTRIES * block_bytes),
        finished=min(share["finished"], _MAX_ENTRIES * block_bytes),
        fingerprints=min((share["fingerprints"] - borrowed) // FINGERPRINT_BYTES, _MAX_ENTRIES),
        slots=slots,
        entities=min(max(entities, 1), _MAX_ENTRIES),
        entity_bytes=entity_bytes,
        row_bytes=row_bytes,
        block_bytes=block_bytes,
        slot_bytes=slot_bytes,
        learner=share["learner"],
        loan=loan,
        spare=0 if loan else spare,
        learner_plan=plan,
        scorer_plan=scorer_plan,
    )


def _fixed_history(join: Join) -> int:
    return join.history.nbytes(_NOTHING)


def room_for_health(memory: int, scorer: Scorer) -> int:
    return int(memory * SHARES["metrics"]) - scorer.nbytes(_NOTHING)


def bytes_in_use(
    budget: Budget, join: Join, learner: Learner, scorer: Scorer, monitor: State
) -> dict[str, int]:
    """The bytes in use under each share."""
    rows = join.rows
    queues = rows.length * budget.row_bytes + rows.blocks * budget.block_bytes
    entities = join.history.entities.count * budget.entity_bytes + _fixed_history(join)
    return ({"entities": entities} if join.vocabulary.pinned else {}) | {
        "pending": int(queues[:2].sum()) + budget.loan,
        "finished": int(queues[2:].sum()),
        "fingerprints": rows.fingerprints.count * FINGERPRINT_BYTES,
        "features": join.vocabulary.count * budget.slot_bytes,
        "learner": learner.nbytes(learner.plan(budget.learner, budget.outputs) | _NOTHING),
        "metrics": scorer.nbytes(_NOTHING) + monitor.nbytes({}),
    }

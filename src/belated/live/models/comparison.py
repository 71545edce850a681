"""Whether a challenger is better than the champion, for one key or for many together."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from heapq import nlargest
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from belated.core.arrays import F64, I64
from belated.live.errors import StateError
from belated.live.journal.settings import Member
from belated.live.models.keys import KeyState, key_named
from belated.live.models.model_set import ModelSet
from belated.live.models.paired_losses import Paired, pair

LEAST_ROWS, LEAST_UNUSUAL = 500, 20  # mature rows, and those without the commonest outcome
TOLERANCE = 0.01  # of the champion's loss
MOST_KEYS = 100
_BLOCKS, _FEWEST_POINTS, _NARROWEST_POINT = 20, 8, 32
_LOSSES = {"log_loss": "log loss", "mae": "MAE", "brier": "Brier score", "pinball": "pinball loss"}

Verdict = Literal["too_early", "unclear", "worse", "as_good", "better"]
_WORDS = {
    "unclear": "may be better or worse than",
    "worse": "is worse than",
    "as_good": f"is as good, to within {TOLERANCE:.0%}, as",
    "better": "is better than",
}


class Stretch(Struct):
    """Both models' mean loss on some rows, which are numbered as the champion numbers them."""

    first_row: int
    last_row: int
    champion: float
    challenger: float


class Comparison(Struct):
    """On the mature rows that both answered. `low` and `high` bound the difference, at 95%."""

    verdict: Verdict
    message: str
    keys: int  # that have such rows
    rows: int
    loss: str | None = None
    champion: float | None = None
    challenger: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    warm_up_rows: int = 0  # the first of `rows`, which were a cold start and are left out
    over_time: list[Stretch] = []


class Tally(NamedTuple):
    """What one key adds to a comparison."""

    loss: str
    counts: F64  # rows that both answered; mature ones in the sample; unusual ones among those
    blocks: F64  # (6, blocks): rows, their weight, each model's weighted loss, and its square
    over_time: list[Stretch]


def tallies_of(models: ModelSet, challengers: Sequence[Member]) -> dict[str, Tally]:
    """By the challenger's name."""
    champion, *others = models.models
    wanted = [champion, *(it for it in others if it.member in challengers)] if challengers else []
    windows = {it: it.engine.stats()["metrics"].get("over_time", []) for it in wanted}
    own = windows.get(champion, [])
    width = own[0]["last_row"] + 1 if own[1:] else _NARROWEST_POINT
    return {
        it.member.name: _tally(pair((champion, it), (own, windows[it])), width) for it in wanted[1:]
    }


def compare_keys(
    keys: Iterable[KeyState], load: Callable[[KeyState], ModelSet], members: Sequence[Member]
) -> dict[str, Comparison]:
    """Each challenger's, over the keys with the latest events. The champion is the first member."""
    keys, (champion, *challengers) = [*keys], members
    by_key = {}
    for key in nlargest(MOST_KEYS, keys, lambda key: key.last):
        if seen := [it for it in challengers if key.last > max(it.since, champion.since)]:
            with suppress(StateError):  # a damaged key tells of itself when it is used
                by_key[key.record.name] = tallies_of(load(key), seen)
    comparisons = {}
    for member in challengers:
        tallies = {key: its[member.name] for key, its in by_key.items() if member.name in its}
        comparisons[member.name] = comparison = judge([*tallies.values()], champion, member)
        comparison.message = " ".join([comparison.message, *_caveats(keys, tallies, member)])
    return comparisons


def judge(tallies: Sequence[Tally], champion: Member, challenger: Member) -> Comparison:
    """Keys' blocks are added in their order, so that a bad spell for all of them counts once."""
    answered, sampled, unusual = sum((it.counts for it in tallies), np.zeros(3))
    rows, weights, *losses = sum((it.blocks for it in tallies), np.zeros((6, _BLOCKS)))
    keys, total = sum(bool(it.blocks.any()) for it in tallies), round(rows.sum())
    result = Comparison("too_early", "", keys, total)
    if tallies:
        result.loss, result.over_time = tallies[0].loss, [] if tallies[1:] else tallies[0].over_time
    if sampled < LEAST_ROWS or unusual < LEAST_UNUSUAL:
        result.message = (
            f"Too early to tell. Rows that both {challenger.name} and {champion.name} answered: "
            f"{answered:,.0f}, of which mature: {total:,}. It takes {LEAST_ROWS} mature rows, with "
            f"{LEAST_UNUSUAL} that do not have the commonest outcome."
        )
        return result
    # It loads polars, which `belated run` otherwise does without.
    from belated.evaluate.report.intervals import Runs

    means = np.array(losses) / np.where(weights > 0, weights, 1)
    old, new = (Runs(its, weights) for its in means[:2])
    gap, result.champion, result.challenger = new.minus(old), old.mean, new.mean
    if gap.warm:
        skipped, result.challenger, result.champion, gap = gap.warm
        result.warm_up_rows = round(rows[weights > 0][:skipped].sum())
    result.difference = gap.estimate
    interval = "too few rows weigh enough for an interval"
    if gap.margin is not None:
        result.low, result.high = gap.low, gap.high
        interval = f"95% interval {gap.low:+.3g} to {gap.high:+.3g}"
    result.verdict, squared = _verdict(gap.low, gap.high, result.champion), ""
    if result.loss == "mae":
        result.verdict, squared = _by_squares(result.verdict, means[2:], weights)
    result.message = (
        f"{challenger.name} {_WORDS[result.verdict]} {champion.name}. "
        f"Its {_LOSSES[tallies[0].loss]} is "
        f"{result.challenger:.4g} against {result.champion:.4g} (difference {gap.estimate:+.3g}, "
        f"{interval}) on {total - result.warm_up_rows:,} mature rows that both answered"
        + (f", in {keys:,} keys" if keys > 1 else "")
        + (f", after a cold start of {result.warm_up_rows:,}." if result.warm_up_rows else ".")
        + squared
    )
    return result


def _verdict(low: float, high: float, loss: float) -> Verdict:
    if low > 0:
        return "worse"
    if high < 0:
        return "better"
    return "as_good" if high <= TOLERANCE * loss else "unclear"


def _by_squares(verdict: Verdict, squares: F64, weights: F64) -> tuple[Verdict, str]:
    """A regression answers with a mean, and on skewed amounts too low a one has the smaller MAE.

    Squared error is fair to a mean, but noisy. So it decides where it is clear, and otherwise
    it must not speak against the MAE's verdict.
    """
    from belated.evaluate.report.intervals import Runs

    scale = squares.max() or 1.0  # an interval squares them again
    runs = [Runs(its / scale, weights) for its in squares]
    gap, old, new = runs[1].minus(runs[0]), runs[0].mean, runs[1].mean
    if gap.warm:
        _, new, old, gap = gap.warm
    own = _verdict(gap.low, gap.high, old)
    if own in ("better", "worse"):
        verdict = own
    elif verdict != "worse" and (own == "unclear" or (verdict == "better" and gap.estimate > 0)):
        verdict = "unclear"
    return verdict, f" Its RMSE is {(new * scale) ** 0.5:.4g} against {(old * scale) ** 0.5:.4g}."


def _caveats(keys: list[KeyState], tallies: Mapping[str, Tally], member: Member) -> Iterator[str]:
    """What the sum over keys hides."""
    worse = [key for key, it in tallies.items() if judge([it], member, member).verdict == "worse"]
    if worse and len(tallies) > 1:
        more = f" and {len(worse) - 1:,} more" if worse[1:] else ""
        yield f"It is worse for {key_named(worse[0])}{more}."
    unseen = sum(it.last <= member.since and member.number not in it.record.given for it in keys)
    if unseen:
        yield f"It has had no event for {unseen:,} of {len(keys):,} keys, and is untrained there."


def _tally(paired: Paired, width: int) -> Tally:
    """`width` is the rows in one of the champion's windows."""
    ordinal, stands_for, sampled = paired.ordinal, paired.stands_for, paired.ordinal.size
    commonest = np.unique(paired.outcome, return_counts=True)[1].max(initial=0)
    counts = np.array([paired.answered, sampled, sampled - commonest])
    if not sampled:
        return Tally(paired.loss, counts, np.zeros((6, _BLOCKS)), [])
    block = (stands_for.cumsum() - stands_for / 2) * _BLOCKS / stands_for.sum()
    while width > _NARROWEST_POINT and ordinal[-1] - ordinal[0] < _FEWEST_POINTS * width:
        width //= 2
    _, firsts, point = np.unique(ordinal // width, return_index=True, return_inverse=True)
    _, weights, *losses = _sums(paired, point, firsts.size)[:4]
    ends = ordinal[firsts], ordinal[np.r_[firsts[1:], sampled] - 1]
    columns = (column.tolist() for column in (*ends, *(its / weights for its in losses)))
    over_time = [*map(Stretch, *columns)]
    return Tally(paired.loss, counts, _sums(paired, block.astype(int), _BLOCKS), over_time)


def _sums(paired: Paired, group: I64, groups: int) -> F64:
    weighted = paired.weight * paired.losses
    columns = (paired.stands_for, paired.weight, *weighted, *(weighted * paired.losses))
    return np.array([np.bincount(group, column, groups) for column in columns])

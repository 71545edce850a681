"""How `auto` divides its bytes. Each part shrinks with the budget; large experts drop out."""

from collections.abc import Mapping

from belated.core.arrays import BOOL
from belated.core.jit.vectors import LANES
from belated.learners.auto import Auto
from belated.learners.auto.delay.forecast import Forecast
from belated.learners.auto.delay.trials import TRIAL_BINS
from belated.learners.auto.experts.network import COPIES, HIDDEN1, HIDDEN2
from belated.learners.auto.experts.spreading import EDGES
from belated.learners.auto.experts.tree_fitting import LEAVES
from belated.learners.auto.features.quantiles import KNOTS
from belated.learners.auto.mixing.reporting import PHASES
from belated.learners.auto.workspace import NETWORK, TREES

RECOVERY_SHARE = 0.08
_SHARES = {"delays": 0.1, "dense": 0.16, "crosses": 0.04, "neighbours": 0.05}
_SHARES |= {"network": 0.14, "trees": 0.1, "replay": 0.3, "anchors": 0.015, "trials": 0.015}
_MIXER_BYTES = 7000
_MOST_COLUMNS, _FEWEST_COLUMNS = 2048, 4
MOST_ENTRIES, _FEWEST_ENTRIES = 32_768, 32  # of a replay buffer


def max_width(share: int, classes: int) -> int:
    each = 8 * _reservoir(share) + KNOTS * (32 + 8 * classes) + 8 * classes + 40
    return min(max(int(_bytes("dense", share, classes) // each), _FEWEST_COLUMNS), _MOST_COLUMNS)


def plan(spec: Auto, share: int, classes: int, width: int, targets: int) -> dict[str, int]:
    """The length of each axis, for `width` dense columns and after so many training `targets`."""
    width = min(width, max_width(share, classes))

    def fitting(part: str, each: int, choices: tuple[int, ...]) -> int:
        return next((n for n in choices if n * each <= _bytes(part, share, classes)), choices[-1])

    weights = 4 * ((width + 1) * HIDDEN1 + (HIDDEN1 + classes) * HIDDEN2)
    copies = fitting("network", weights, (COPIES, 0)) * spec.network
    # All classes share each tree's splits, so more classes need more trees.
    tree_counts = (256, 128, 64, 32, 16, 0)[0 if classes > 4 else 1 if classes > 2 else 2 :]
    trees = fitting("trees", 4 * classes * LEAVES + 40, tree_counts) * spec.trees
    crosses = fitting("crosses", 8 * classes, (65_536, 16_384, 4096, 1024, 256, 64, 16, 1))
    if classes > 4 and crosses < 65_536:  # they get the room that the trees leave
        spare = _bytes("trees", share, classes) - trees * (4 * classes * LEAVES + 40)
        crosses *= min(1 + int(spare // (8 * classes * crosses)), 4)
    per_entry = 24 + 20 * classes + 4 * (width + 1) * (bool(copies) + bool(trees))
    affordable = int(_bytes("replay", share, classes) // per_entry)
    entries = min(affordable, 4 * max(targets, 256), MOST_ENTRIES)
    if entries < _FEWEST_ENTRIES or not (copies or trees):
        copies = trees = entries = 0
    bins = fitting("delays", _per_bin(classes), (512, 256, 128, 64, 32, 16))
    windows = (512, 256, 128, 64, LANES, 0)
    per_anchor = 4 * width + 6 * EDGES + 8 * classes + 20
    return {
        "dense": width,
        "reservoir": _reservoir(share),
        "age": bins,
        "trial_bin": TRIAL_BINS if bins > 32 else 0,
        "cross": crosses,
        "trial_cell": min(fitting("trials", 16, (49_152, 16_384, 4096, 0)), 64 * max(targets, 256)),
        "neighbour": fitting("neighbours", 4 * width + 16, windows) * spec.neighbours,
        "anchor": fitting("anchors", per_anchor, (256, 128, 64, 0)) * spec.spreading,
        "entry": entries,
        "copy": copies,
        "input": width + 1 if copies else 0,
        "tree": trees,
        "tree_input": width if trees else 0,
    }


def plan_timing(
    forecast: Forecast, share: int, classes: int, own: Mapping[str, int]
) -> dict[str, int]:
    """The axes that only horizons and quantiles need. They get what the delay curves leave."""
    bins = own["age"] if forecast.is_wanted() else 0
    stretches = 0 if forecast.is_duration else forecast.horizons.size
    left = _bytes("delays", share, classes) - own["age"] * _per_bin(classes) - 4 * classes * bins
    terms = int(max(left, 0) // (8 * classes * stretches)) if stretches else 0
    phases = PHASES if terms > 2 * PHASES else 0
    columns = min((terms - phases) // KNOTS, own["dense"])
    return {"forecast_age": bins, "stretch": stretches, "phase": phases, "timed_column": columns}


def is_consistent(sizes: Mapping[str, int], is_active: BOOL) -> bool:
    """Whether loaded axes agree as those of a `plan` do, which the kernels rely on."""
    has_network = sizes["entry"] > 0 and sizes["copy"] == COPIES and sizes["input"] > sizes["dense"]
    has_trees = min(sizes["entry"], sizes["tree"]) > 0 and sizes["tree_input"] == sizes["dense"]
    fits = min(sizes["reservoir"], sizes["age"], sizes["cross"]) > 0
    fits &= sizes["trial_bin"] in (0, TRIAL_BINS)
    fits &= sizes["neighbour"] % LANES == sizes["anchor"] % LANES == 0
    return fits and (has_network or not is_active[NETWORK]) and (has_trees or not is_active[TREES])


def _bytes(part: str, share: int, classes: int) -> float:
    return _SHARES[part] * max(share - _MIXER_BYTES - 400 * classes, 0)


def _per_bin(classes: int) -> int:
    return 32 + 32 * classes


def _reservoir(share: int) -> int:
    """How many values each dense column samples for its quantiles."""
    return 256 if share > 8e6 else 64 if share > 5e5 else 16

"""Every learner's declarations are true: of what is stored, and of the bounds on it."""

import copy
import os

import numpy as np
import pytest

import belated
from belated.engine.model import engine_of
from belated.engine.snapshot import container, states
from tests.compatibility.samples import ROWS, SAMPLES, give

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
each_sample = pytest.mark.parametrize(
    "name", [name for name, sample in SAMPLES.items() if not sample.needs_torch]
)
CAPACITIES = (
    "row",
    "block",
    "slot",
    "bucket",
    "fingerprint",
    "entity",
)  # no result depends on these
FAR = 10**6  # past any axis, and still a short loop


def new_model(sample):
    return belated.Model(sample.learner, **{"memory": "160KB"} | sample.settings)


def settings_and_shapes(model):
    """All that a load must rebuild without finding it in the file."""
    found = []
    for part in engine_of(model).pipeline.parts.values():
        for state in part.walk():
            plain = (name for name in state._scalars if name not in state.declared)
            found += [(type(state), name, repr(getattr(state, name))) for name in plain]
            found += [(type(state), *it) for it in state.sizes.items() if it[0] not in CAPACITIES]
    return found


@each_sample
def test_a_model_that_is_loaded_again_and_again_equals_one_that_never_was(name):
    sample = SAMPLES[name]
    steady, loaded = new_model(sample), new_model(sample)
    for at, event in enumerate(sample.events(ROWS)):
        if at < 12 or at % 37 == 0:
            loaded = copy.deepcopy(loaded)
            assert settings_and_shapes(loaded) == settings_and_shapes(steady)
        assert give(loaded, event) == give(steady, event)
    assert loaded.stats() == steady.stats()


def test_a_model_loads_after_a_switch_at_a_row_whose_label_came_far_ahead():
    model = belated.Model("fesl-c")
    model.label("early", "yes")
    for row in range(60):
        model.observe(row, {"old": row % 3} | ({"new": row % 5} if row >= 40 else {}))
    model.observe("early", {"new": 1})
    assert engine_of(model).pipeline.learner.pair.first_ordinal.min() < 0
    assert copy.deepcopy(model).stats() == model.stats()


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="needs make test-bounds")
@each_sample
def test_no_count_or_position_that_a_load_accepts_leads_out_of_bounds(name):
    sample, model = SAMPLES[name], new_model(SAMPLES[name])
    events = sample.events(ROWS)
    before, after = events[:330], events[330:400]  # in the middle of the swap
    for event in before:
        give(model, event)
    header, arrays = container.unpack(model.__getstate__(), name)
    unsafe = []
    for path, least, most in [*states.bounds(engine_of(model).pipeline.stored_parts)]:
        values = arrays[path]
        if (
            not path.startswith(("learner", "history"))
            or values.dtype.kind not in "iu"
            or not values.size
        ):
            continue
        limits = np.iinfo(values.dtype)
        lowest = np.maximum(limits.min if least is None else least, -FAR)
        highest = np.minimum(FAR if most is None else most, min(FAR, limits.max))
        for extreme in (lowest, highest):
            forged = arrays | {path: np.full(values.shape, extreme, values.dtype)}
            try:
                model.__setstate__(container.pack(header, forged))
            except belated.BelatedError:
                continue
            try:
                for event in after:
                    give(model, event)
                model.stats()
            except IndexError:
                unsafe.append(f"{path} = {np.max(extreme)}")
    assert unsafe == []


@pytest.mark.parametrize("name", ["score", "Score "])
def test_an_offset_is_checked_in_every_spelling_that_is_used(name):
    model = belated.Model(offset="score", classes=[0, 1])
    assert model.observe(1, {name: 0.9}).proba[1] == pytest.approx(0.9)
    with pytest.raises(belated.BelatedError, match=r"is 55\. Give the other model's probability"):
        model.observe(2, {name: 55})

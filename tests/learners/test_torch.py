"""Torch modules as base models. These tests run where torch is installed."""

import copy
import pickle

import numpy as np
import pytest

import belated
from belated.learners import LACH, register_network
from belated.learners.bases.modules import BASES, position_by_numbers
from tests.learners.streams import deliver, named, play_rounds, random_stream
from tests.scripts import awkward_script, play, play_batch

torch = pytest.importorskip("torch", reason="needs torch: make torch")
INPUTS = ["x0", "x1", "x2", "x3"]


@pytest.fixture(autouse=True)
def _own_registry():
    before = dict(BASES)
    torch.set_num_threads(1)
    yield
    BASES.clear()
    BASES.update(before)


def two_layers(width=6):
    layers = torch.nn.Linear(4, width), torch.nn.Linear(width, width)
    return torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU())


def twin_of_the_dense_network(stream):
    """A module with the starting weights that base=mlp,hidden=6 draws on this stream."""
    model = belated.Model("dogd:base=mlp,hidden=6")
    play_rounds(model, stream)
    pipeline, module = model._engine.pipeline, two_layers()
    start = pipeline.learner.network.start
    with torch.no_grad():
        module[0].weight[:] = torch.from_numpy(start.inputs[:4].T)
        module[2].weight[:] = torch.from_numpy(start.middle)
        module[0].bias[:] = module[2].bias[:] = 0
    return module, [pipeline.join.vocabulary.name_of(slot) for slot in range(4)]


@pytest.mark.parametrize(
    "learner",
    [
        "lach:round=4,iterations=2,new=copy",
        "lach:round=2,pool=3,policy=matching,loss=hinge",
        "lasthint:round=4",
        "ff:round=4,loss=square",
        "adadelay:round=4",
        "self-train:round=10",
        "granger:round=4,every=2",
        "dual:round=4",
    ],
)
def test_a_module_learns_as_the_compiled_network_of_its_shape_does(learner):
    stream = random_stream(0, rounds=30, rows=4)
    register_network("twin", *twin_of_the_dense_network(stream))
    ours, compiled = (
        play_rounds(belated.Model(f"{learner},step=0.05,hidden=6,base={base}"), stream)
        for base in ("twin", "mlp")
    )
    assert np.ptp(compiled) > 0.05
    np.testing.assert_allclose(ours, compiled, atol=1e-5)


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_batching_snapshots_and_questions_change_nothing_while_slots_are_recycled():
    register_network("mine", two_layers(), INPUTS)
    script = awkward_script(1, rows=250)
    steady, model = (belated.Model(LACH(base="mine", round=4, pool=3), "100KB") for _ in range(2))
    answers = []
    for at in range(0, len(script), 150):
        answers += play_batch(model, script[at : at + 150])
        before = pickle.dumps(model)
        model.predict({"x0": 1.0})
        assert pickle.dumps(model) == before
        model = copy.deepcopy(model)
    assert answers == play(steady, script)
    assert model.stats()["features_recycled"] > 0
    assert model.stats()["learner_stats"]["features_unplaced"] > 0


def test_a_snapshot_holds_the_weights_and_needs_the_same_kind_of_module(tmp_path):
    module = two_layers()
    untouched = copy.deepcopy(module.state_dict())
    register_network("mine", module, INPUTS)
    model, row = belated.Model("dogd:base=mine"), {"x0": 1.0, "x2": -2.0}
    play_rounds(model, random_stream(0))
    model.save(tmp_path / "model")
    torch.testing.assert_close(module.state_dict(), untouched)
    register_network("mine", two_layers(), INPUTS)  # other random weights
    assert belated.load(tmp_path / "model").predict(row) == model.predict(row)
    register_network("mine", two_layers(7), INPUTS)
    with pytest.raises(belated.BelatedError, match="do not fit"):
        belated.load(tmp_path / "model")
    del BASES["mine"]
    with pytest.raises(belated.BelatedError, match=r"'mine'.*register_network"):
        belated.load(tmp_path / "model")


@pytest.mark.parametrize(("base", "shape"), [("conv1d", (2, 32)), ("conv2d", (1, 8, 8))])
def test_a_convolution_tells_smooth_from_rough_wherever_it_is(base, shape):
    """Both classes have mean zero in each entry, so only neighbours' positions tell them apart."""
    rng, hits = np.random.default_rng(0), []
    names = ["v" + "_".join(map(str, index)) for index in np.ndindex(shape)]
    options = f"base={base},channels={shape[0]},length={shape[1]},round=8"
    model = belated.Model(f"dogd:{options}")
    for row in range(900):
        label = int(rng.integers(2))
        wave = np.sin(rng.uniform(0, 7) + (0.3, 2.5)[label] * np.arange(64))
        hits.append(model.observe(row, dict(zip(names, wave, strict=True))).label == label)
        model.label(row, label)
    assert np.mean(hits[-200:]) > 0.95


def test_building_a_convolution_depends_on_its_seed_alone():
    state = torch.get_rng_state()
    one, same, other = (pickle.dumps(belated.Model("dogd:base=conv1d", seed=s)) for s in (1, 1, 2))
    assert one == same != other
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("name", "shape", "position"),
    [
        ("ch2_t17", (3, 128), 2 * 128 + 17),
        ("pixel_3_5", (1, 8, 8), 29),
        ("v2_c1_r3_c5", (2, 8, 8), 64 + 29),
        ("x40", (1, 8, 8), 40),
        ("x64", (1, 8, 8), None),
        ("ch3_t0", (3, 128), None),
        ("amount", (3, 128), None),
    ],
)
def test_the_numbers_in_a_name_place_a_feature(name, shape, position):
    assert position_by_numbers(shape, name) == position


def test_unusable_networks_are_refused():
    for name, inputs, shape in [
        ("mlp", INPUTS, None),
        ("A b", INPUTS, None),
        (7, INPUTS, None),
        ("a", INPUTS, (5,)),
        ("a", "abcd", None),
        ("a", range(4), None),
    ]:
        with pytest.raises(belated.BelatedError):
            register_network(name, two_layers(), inputs, shape=shape)
    register_network("narrow", two_layers(), INPUTS[:3])
    with pytest.raises(belated.BelatedError, match=r"shape \(3,\)"):
        belated.Model("dogd:base=narrow")


def test_a_network_may_have_long_inputs_and_a_name_that_reads_as_a_value():
    names = ["long" * 20 + name for name in INPUTS]
    register_network("on", two_layers(), names)
    model = belated.Model("dogd:base=on")
    model.observe(0, dict.fromkeys(names, 1.0))
    assert model.stats()["learner_stats"]["features_unplaced"] == 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_model_for_a_missing_device_warns_and_runs_on_the_cpu():
    learner, script = "dogd:base=conv1d,length=8", awkward_script(0, rows=40)
    with pytest.warns(belated.InputWarning, match="no cuda device"):
        model = copy.deepcopy(belated.Model(f"{learner},device=cuda"))
    assert play(model, script) == play(belated.Model(learner), script)


@pytest.mark.parametrize("learner", ["lach:round=4", "dogd:round=4"])
def test_a_module_learns_amounts_as_the_compiled_network_does(learner):
    stream = random_stream(0, rounds=30, rows=4)
    register_network("twin", *twin_of_the_dense_network(stream))
    stream.y = 100 + 7 * stream.x[..., 0]

    def values(base):
        model = belated.Model(f"{learner},step=0.02,hidden=6,base={base}", task="regression")
        for t in range(stream.rounds):
            deliver(model, stream, t)
        return [pickle.loads(pickle.dumps(model)).predict(named(x)).value for x in stream.x[0]]

    assert np.ptp(values("mlp")) > 0.05
    np.testing.assert_allclose(values("twin"), values("mlp"), atol=1e-4)

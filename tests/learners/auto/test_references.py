"""The experts, the mixer and the delay estimator against their NumPy twins."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from belated.core import steps
from belated.core.jit.compiled import bind
from belated.core.steps import StepBatch
from belated.learners.auto import workspace
from belated.learners.auto.delay import estimator
from belated.learners.auto.experts.network import COPIES, NetworkScratch
from belated.learners.auto.experts.pool import Experts, run_nonparametric, run_parametric
from belated.learners.auto.experts.tree_fitting import TreeScratch
from belated.learners.auto.mixing import mixer
from belated.learners.auto.workspace import ADDITIVE, LINEAR, NEIGHBOURS, NETWORK, TREES, Workspace
from tests.reference.auto import delay_estimator
from tests.reference.auto.additive import Additive
from tests.reference.auto.common import Example, SplitMix
from tests.reference.auto.delay_estimator import DROPPED, WAITING
from tests.reference.auto.linear import Linear
from tests.reference.auto.mixer import Mixer
from tests.reference.auto.neighbours import Neighbours
from tests.reference.auto.network import Network
from tests.reference.auto.trees import Trees

each_class_count = pytest.mark.parametrize("classes", [2, 3])
SEED = 12345
NUMBERS, CATEGORICALS, VALUES = 5, 6, 3  # slots: the numbers, then each column and its values


def random_row(rng, number, classes, width):
    """Its features, and a label that depends on them."""
    x = rng.normal(size=width).astype(np.float32).astype(float)
    is_missing = rng.random(width) < 0.1
    x[is_missing] = 0
    slots = rng.permutation(NUMBERS).tolist()
    first_values = NUMBERS + 1 + (1 + VALUES) * np.arange(CATEGORICALS)
    categories = first_values + rng.integers(VALUES, size=CATEGORICALS)
    example = Example(
        row=number,
        numbers={slot: x[slot] for slot in slots[: rng.integers(1, NUMBERS)]},
        recovered={slots[-1]: x[slots[-1]]} if number % 4 == 0 else {},
        categories=np.where(rng.random(CATEGORICALS) < 0.2, -1, categories).tolist(),
        codes=[((j + 1) << 32) + int(rng.integers(3)) for j in range(rng.integers(3))],
        x=x,
        rank=np.where(is_missing, -1, np.clip(7.5 + 4 * x, 0, 15)),
        sortable=np.where(is_missing, 0, 2**31 + 1000 * x).astype(int),
        log_prior=np.log(rng.dirichlet(np.full(classes, 5))),
        stability=rng.random(),
        dependence=rng.random(),
        importance=rng.uniform(0.5, 2),
    )
    return example, int(np.argmax(x[:classes] + x[3] * x[classes - 1 :: -1][:classes]))


def script(classes, rows, width=7):
    """Rows with late labels, waits and corrections. A column is added, and one is reassigned."""
    rng, timed, one_hot = np.random.default_rng(classes), [], np.eye(classes)
    for number in range(rows):
        example, label = random_row(rng, number, classes, width)
        timed.append((number, example))
        known = np.ones(classes)
        if number % 3 == 0:
            survival = rng.uniform(0.2, 1, classes)
            timed.append((number + 2, replace(example, before=known, after=survival)))
            known = survival
        example = replace(example, importance=rng.uniform(0.5, 2), after=one_hot[label])
        timed.append((number + 5, replace(example, before=known, label=label)))
        if number % 10 == 1:  # some come after the row has left the replay buffer
            other = (label + 1) % classes
            changes = {"before": one_hot[label], "after": one_hot[other], "label": other}
            timed.append((number + rng.choice([8, 70]), replace(example, **changes)))
            timed[-1][1].is_correction = True
    examples = [example for _, example in sorted(timed, key=lambda pair: pair[0])]
    for example in examples[: len(examples) // 4]:
        example.x, example.rank, example.sortable = (
            values[:-1] for values in (example.x, example.rank, example.sortable)
        )
    next(it for it in examples[len(examples) // 2 :] if it.after is None).reassigned = 2
    examples[len(examples) // 3].recycled = [1, NUMBERS + 1]
    return examples


class Runner:
    """One expert, in the kernel that `auto` runs it in, on a batch of the given examples."""

    def __init__(self, expert, examples, **axes):
        self.experts, self.batch, self.work = Experts(), StepBatch(), Workspace()
        classes, width = len(examples[0].log_prior), len(examples[-1].x)
        sizes = {"output": classes, "padded_class": classes, "row": len(examples), "slot": 32}
        sizes |= {"step": len(examples) + 1, "cell": 12 * len(examples), "member": 1}
        sizes |= {"dense": width, "input": width + 1, "tree_input": width, "drawn": 256} | axes
        kernel, temp = run_parametric, NetworkScratch()
        if expert in (TREES, NEIGHBOURS):
            kernel, temp = run_nonparametric, TreeScratch()
        for state in (self.experts, self.batch, self.work, temp):
            state.resize(sizes)
        self.experts.is_active[expert], self.batch.classes = True, classes
        self.experts.network.random.word[0] = self.experts.trees.random.word[0] = SEED
        self.work.reassigned[:], self.work.trains_mixers[:] = -1, True
        self.work.classes = self.work.outputs = classes
        self.work.first = int(classes <= 2)
        self.steps = [self._write(example) for example in examples]
        self._expert = expert
        self._run = bind(kernel, self.experts, temp, self.batch, self.work, later=(0,))

    def logits(self, examples=None):
        """Run so many examples in all, and return the logits of each."""
        taken = self.steps[:examples]
        self._run(taken[-1] + 1)
        return self.work.logits[self._expert, taken]

    def _write(self, example):
        batch, work = self.batch, self.work
        if example.recycled:
            batch.kind[batch.count], batch.stop[batch.count] = steps.RECYCLE, len(example.recycled)
            batch.recycled[: len(example.recycled)] = example.recycled
            batch.count += 1
        i, batch.count = batch.count, batch.count + 1
        batch.row[i] = batch.ordinal[i] = example.row
        batch.importance[i] = example.importance
        work.label[i] = -1 if example.label is None else example.label
        cells = [(slot, slot, value) for slot, value in example.numbers.items()]
        cells += [(slot, NUMBERS, 1) for slot in example.categories if slot >= 0]
        batch.start[i], batch.stop[i] = batch.cells, batch.cells + len(cells)
        for k, cell in enumerate(cells, batch.cells):
            batch.slot[k], batch.column[k], batch.value[k] = cell
            batch.raw[k] = batch.value[k]
        batch.cells += len(cells)

        if example.after is None:
            batch.kind[i], work.action[i] = steps.OPEN, workspace.PREDICT
        else:
            work.before[i], work.after[i] = example.before, example.after
            if example.label is None or example.is_correction:
                batch.kind[i] = steps.CORRECT if example.is_correction else steps.WAIT
                work.action[i] = workspace.TRAIN
            else:
                batch.kind[i], work.action[i] = steps.COMPLETE, workspace.TRAIN_LABEL
        work.width[i], work.codes[i] = len(example.x), len(example.codes)
        for name in ("x", "rank", "sortable"):
            getattr(work, name)[i, : len(example.x)] = getattr(example, name)
        for name in ("log_prior", "stability", "dependence"):
            getattr(work, name)[i] = getattr(example, name)
        work.category[i], work.code[i, : len(example.codes)] = example.categories, example.codes
        for slot, value in example.recovered.items():
            work.recovered[i], work.recovered_slot[i], work.recovered_value[i] = 1, slot, value
        if example.reassigned is not None:
            work.reassigned[i] = example.reassigned
        return i


def assert_same_logits(found, expected, tolerance):
    assert np.std(expected) > 0.1  # or the twin has learned nothing to compare
    assert_allclose(found, expected, rtol=0, atol=tolerance)


@each_class_count
def test_the_linear_expert(classes):
    examples, twin = script(classes, 300), Linear(classes)
    assert_same_logits(Runner(LINEAR, examples).logits(), [*map(twin.step, examples)], 1e-5)


@each_class_count
def test_the_additive_expert(classes):
    examples, twin = script(classes, 200), Additive(classes)
    runner = Runner(ADDITIVE, examples, cross=2**20)  # so many that no two crosses collide
    assert_same_logits(runner.logits(), [*map(twin.step, examples)], 1e-5)


@pytest.mark.parametrize(("classes", "width", "earlier"), [(2, 7, 0), (3, 40, 0), (3, 7, 20_000)])
def test_the_network(classes, width, earlier):
    """After many `earlier` rows it replays less, so a minibatch has more new rows than fit."""
    examples = script(classes, 400 if earlier else 150, width)
    runner = Runner(NETWORK, examples, entry=48, copy=COPIES)
    twin = Network(classes, width, 48, SplitMix(SEED))
    runner.experts.network.replay.added = twin.buffer.added = earlier
    assert_same_logits(runner.logits(), [*map(twin.step, examples)], 1e-5)


@pytest.mark.parametrize(
    ("classes", "width", "rows", "capacity"), [(2, 7, 150, 48), (3, 7, 300, 256), (2, 52, 60, 48)]
)
def test_the_trees_and_their_split_search(classes, width, rows, capacity):
    """Splits often tie, and rounding then chooses. So the twin is told which one was taken."""
    examples, axes = (
        script(classes, rows, width),
        {"entry": capacity, "sample": capacity, "tree": 6},
    )
    runner, twin = (
        Runner(TREES, examples, **axes),
        Trees(classes, width, capacity, 6, SplitMix(SEED)),
    )
    trees, expected = runner.experts.trees, []
    for count, example in enumerate(examples, 1):
        runner.logits(count)
        taken = np.dstack([trees.split_column, trees.threshold]).tolist()
        taken = [[*map(tuple, splits)] for splits in taken]
        expected.append(twin.step(example, taken))
        assert all(tree.splits == taken[number] for number, tree in twin.trees.items())
    assert trees.fits > 4 * len(twin.trees)
    assert_same_logits(Runner(TREES, examples, **axes).logits(), expected, 1e-5)


@each_class_count
def test_the_neighbours(classes):
    examples, twin = script(classes, 200), Neighbours(classes, 7, 32)
    expected = [logits for logits in map(twin.step, examples) if logits is not None]
    found = Runner(NEIGHBOURS, examples, neighbour=32).logits()
    assert_same_logits(found[[example.after is None for example in examples]], expected, 1e-5)


@each_class_count
def test_the_mixer(classes):
    rng, prior = np.random.default_rng(0), ([0.3, 0.0, 0.1], [0.2, 1.0, 0.1])
    state, twin, out = mixer.Mixer(), Mixer(*prior), np.zeros(classes)
    state.start(*prior)
    for example in script(classes, 300):
        base, inputs = example.log_prior, np.c_[example.x[:classes], rng.normal(size=(classes, 2))]
        if example.after is None:
            mixer.mix(state, base, inputs, classes, out)
            assert_allclose(out, twin.mix(base, inputs), atol=1e-5)
        else:
            target = example.before, example.after
            if not example.is_correction:
                mixer.train(state, base, inputs, *target, classes, example.importance, out)
                assert_allclose(
                    out, twin.train(base, inputs, *target, example.importance), atol=1e-5
                )
    assert_allclose(state.weights, twin.weights, atol=1e-5)
    assert state.weights[0] > 0.8  # the first input is the one that tells the class


@pytest.mark.parametrize(
    ("mean_delays", "default_class", "bins", "dependence"),
    [
        ([50, 50], None, 128, (0, 0)),
        ([40, 90], None, 512, (0.1, 0.9)),
        ([2, 40, 400], None, 64, (1, 1)),
        ([2, 40, 400], None, 16, (1, 1)),
        ([np.inf, 200], 0, 128, (1, 1)),
    ],
)
def test_the_delay_estimator(mean_delays, default_class, bins, dependence):
    rng, rows, classes = np.random.default_rng(0), 600, len(mean_delays)
    opened, label = np.sort(rng.uniform(0, 1000, rows)), rng.integers(classes, size=rows)
    importance, scale = rng.choice([0.5, 1, 2], (2, rows))
    delay = rng.exponential(np.take(mean_delays, label))
    delay[0] = 1e-3  # so that the bins must slide
    is_dropped = rng.random(rows) < 0.1
    delay[is_dropped], label[is_dropped] = rng.exponential(100, is_dropped.sum()), DROPPED
    label[opened + delay > 1000] = WAITING
    plain_age = np.minimum(opened + delay, 1000) - opened

    state = estimator.DelayEstimator()
    state.resize({"row": rows, "output": classes, "age": bins})
    state.feed.labels, state.feed.mean_gap = 64, 1e30  # so that the watermark is always the clock
    starts = [(opened[row], False, row) for row in range(rows)]
    ends = [(opened[row] + delay[row], True, row) for row in np.flatnonzero(label != WAITING)]
    for now, is_end, row in sorted(starts + ends):
        if is_end:
            estimator.end(state, row, now, label[row], False, np.nan)
        else:
            estimator.begin(state, row, now, importance[row])
            state.age_scale[row] = scale[row]
    estimator.refit(state, 1000.0, classes, -1 if default_class is None else default_class)

    for curves, age in ((state.marginal, plain_age), (state.baseline, scale * plain_age)):
        assert age.max() <= curves.max_age < 16 * age.max()
        edges = delay_estimator.bin_edges(curves.log2_max_age, bins)
        twin = delay_estimator.estimate(age, label, importance, edges, classes, default_class)
        assert_allclose(curves.upper_ages()[:-1], edges)
        for name, expected in vars(twin).items():
            assert_allclose(getattr(curves, name), expected, rtol=1e-5, atol=1e-5, err_msg=name)
    assert dependence[0] <= twin.dependence <= dependence[1]

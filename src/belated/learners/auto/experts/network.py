"""A perceptron with two hidden ReLU layers, trained by AdamW on minibatches from a replay buffer.

A minibatch is the newest rows, up to half of it, and random older ones. The network answers with
a moving average of its weights (Polyak averaging), which is steadier than the weights themselves.
"""

import math

import numpy as np

from belated.core.arrays import F32
from belated.core.jit.compiled import helper, inline_helper, rare_helper, vector_helper
from belated.core.jit.vectors import combine
from belated.core.random import Random, below, uniform
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.experts.replay_buffer import ReplayBuffer, find, store
from belated.learners.auto.loss import loss_gradient
from belated.learners.auto.workspace import NETWORK, PREDICT, RETRAIN, SKIP, Workspace, claim

HIDDEN1, HIDDEN2, MINIBATCH = 64, 32, 16
COPIES = 5  # arrays of each layer's shape
_WEIGHTS, _AVERAGE, _GRADIENT, _MOMENTUM, _SQUARES = range(COPIES)
_LEARNING_RATE = 0.003
_WEIGHT_DECAY = 10.0  # divided by the root of the rows in the buffer
# Rows trained on for each new row: _REPLAY_WORK over the rows so far, within these limits.
_MOST_REPLAY, _REPLAY_WORK, _LEAST_REPLAY = 12.0, 30_000.0, 0.25


class Network(State):
    """Each hidden layer's last unit is constant, and gives the next layer its biases."""

    width: int = stored("width", below="input")  # dense columns that it reads; 0 until initialised
    updates: int = stored("updates")
    rows_due: float = stored("rows_due")  # to be trained on; a minibatch runs once there are enough
    new_rows: int = stored("new_rows")  # since the last minibatch
    random: Random = stored("random")
    replay: ReplayBuffer = stored("replay")
    inputs: F32 = stored("inputs", "entry", "input")  # a 1, then the dense row
    layer1: F32 = stored("layer1", "copy", "input", HIDDEN1, aligned=True)
    layer2: F32 = stored("layer2", "copy", HIDDEN1, HIDDEN2, aligned=True)
    layer3: F32 = stored("layer3", "copy", "output", HIDDEN2, aligned=True)


class NetworkScratch(State):
    inputs: F32 = scratch(MINIBATCH, "input")
    hidden1: F32 = scratch(MINIBATCH, HIDDEN1, aligned=True)
    hidden2: F32 = scratch(MINIBATCH, HIDDEN2, aligned=True)
    delta1: F32 = scratch(MINIBATCH, HIDDEN1, aligned=True)  # the gradient in a layer's outputs
    delta2: F32 = scratch(MINIBATCH, HIDDEN2, aligned=True)
    delta3: F32 = scratch(MINIBATCH, "output")
    transposed: F32 = scratch(HIDDEN2, HIDDEN1, aligned=True)  # layer 2
    logits: F32 = scratch("output")
    before: F32 = scratch("output")


@helper
def run_network(
    net: Network, temp: NetworkScratch, batch: StepBatch, work: Workspace, until: int
) -> None:
    inputs = temp.inputs[0]
    for i in range(claim(work, NETWORK, until), until):
        if work.action[i] == SKIP:
            continue
        width = work.width[i]
        if work.reassigned[i] >= 0:
            _initialise(net, net.layer1[:, work.reassigned[i] + 1], 0.0)
            for entry in range(net.replay.count):
                net.inputs[entry, work.reassigned[i] + 1] = 0.0
        inputs[0] = 1.0
        for j in range(width):
            inputs[j + 1] = work.x[i, j]
        if work.action[i] == PREDICT or work.trains_mixers[i]:
            _forward(net, temp, _AVERAGE, 0, work, work.logits[NETWORK, i])
        if work.action[i] == PREDICT:
            continue
        entry = find(net.replay, batch, i)
        is_new, entry = entry < 0, store(net.replay, batch, work, i, entry, batch.importance[i])
        net.replay.added += is_new
        if is_new:
            for k in range(width + 1):
                net.inputs[entry, k] = inputs[k]
        if (is_new or work.action[i] == RETRAIN) and work.outputs > 1:
            _widen(net, width)
            net.new_rows += is_new
            least = _LEAST_REPLAY if is_new else _MOST_REPLAY * work.upheaval[i]
            net.rows_due += min(_MOST_REPLAY, max(_REPLAY_WORK / net.replay.added, least))
            if net.rows_due >= MINIBATCH:
                net.rows_due -= MINIBATCH
                _train(net, temp, work)


@helper
def _widen(net: Network, width: int) -> None:
    """The first columns get random weights. Later ones start at 0, and so disturb nothing."""
    if net.width == 0:
        for unit in range(HIDDEN1):
            _initialise(net, net.layer2[:, unit], math.sqrt(2.0 / HIDDEN1))
        for j in range(width):
            _initialise(net, net.layer1[:, j + 1], math.sqrt(1.0 / width))
    net.width = width


@rare_helper
def _initialise(net: Network, weights: F32, deviation: float) -> None:
    for unit in range(weights.shape[1]):
        weight = deviation * math.sqrt(12.0) * (uniform(net.random) - 0.5)
        weights[_WEIGHTS, unit] = weights[_AVERAGE, unit] = weight


@vector_helper
def _forward(
    net: Network, temp: NetworkScratch, copy: int, b: int, work: Workspace, out: F32
) -> None:
    """Write the logits of the minibatch's row b."""
    hidden1, hidden2 = temp.hidden1[b], temp.hidden2[b]
    combine(hidden1, temp.inputs[b], net.layer1[copy], net.width + 1)
    for unit in range(HIDDEN1):
        hidden1[unit] = _relu(hidden1[unit])
    hidden1[HIDDEN1 - 1] = 1.0
    combine(hidden2, hidden1, net.layer2[copy], HIDDEN1)
    for unit in range(HIDDEN2):
        hidden2[unit] = _relu(hidden2[unit])
    hidden2[HIDDEN2 - 1] = 4.0  # larger, so that the class rates are learned first
    out[0] = out[1] = 0.0
    for c in range(work.first, work.outputs):
        total = np.float32(0.0)
        for unit in range(HIDDEN2):
            total += hidden2[unit] * net.layer3[copy, c, unit]
        out[c] = total


@vector_helper
def _train(net: Network, temp: NetworkScratch, work: Workspace) -> None:
    replay, inputs, outputs = net.replay, net.width + 1, work.outputs
    for unit in range(HIDDEN1):
        for other in range(HIDDEN2):
            temp.transposed[other, unit] = net.layer2[_WEIGHTS, unit, other]
    for b in range(MINIBATCH):
        back = b if b < min(net.new_rows, MINIBATCH // 2) else below(net.random, replay.count)
        entry = (replay.head - 1 - back) % replay.count
        for k in range(inputs):
            temp.inputs[b, k] = net.inputs[entry, k]
        _forward(net, temp, _WEIGHTS, b, work, temp.logits)
        for c in range(outputs):
            temp.before[c] = 1.0 - replay.ruled_out[entry, c]
        delta3, importance = temp.delta3[b], replay.importance[entry]
        loss_gradient(work, temp.logits, temp.before, replay.after[entry], importance, delta3)
        if work.first > 0:
            delta3[0] = 0.0
        combine(temp.delta2[b], delta3, net.layer3[_WEIGHTS], outputs)
        _relu_backward(temp.delta2[b], temp.hidden2[b])
        combine(temp.delta1[b], temp.delta2[b], temp.transposed, HIDDEN2)
        _relu_backward(temp.delta1[b], temp.hidden1[b])
    for c in range(outputs):
        combine(net.layer3[_GRADIENT, c], temp.delta3[:, c], temp.hidden2, MINIBATCH)
    for unit in range(HIDDEN1):
        combine(net.layer2[_GRADIENT, unit], temp.hidden1[:, unit], temp.delta2, MINIBATCH)
    for k in range(inputs):
        combine(net.layer1[_GRADIENT, k], temp.inputs[:, k], temp.delta1, MINIBATCH)
    net.new_rows = 0
    net.updates += 1
    rate = _LEARNING_RATE * math.sqrt(1.0 - 0.999**net.updates)
    decay = _WEIGHT_DECAY / math.sqrt(replay.count + 100.0)
    averaging = max(8.0 / (net.updates + 8.0), 0.01)
    first_rate = rate * min(1.0, math.sqrt(32.0 / inputs))
    _adam(net.layer1.reshape(COPIES, -1), inputs * HIDDEN1, first_rate, decay, averaging)
    _adam(net.layer2.reshape(COPIES, -1), HIDDEN1 * HIDDEN2, rate, decay, averaging)
    _adam(net.layer3.reshape(COPIES, -1), outputs * HIDDEN2, rate, 0.0, averaging)


@inline_helper
def _relu(value: np.float32) -> np.float32:
    """Avoids `max`, of which LLVM makes a masked store that is slow on some processors."""
    return np.float32(0.5) * (value + abs(value))


@vector_helper
def _relu_backward(delta: F32, units: F32) -> None:
    for unit in range(delta.size):
        delta[unit] *= np.float32(units[unit] > 0)
    delta[delta.size - 1] = 0.0  # the constant unit


@vector_helper
def _adam(layer: F32, count: int, rate: float, decay: float, averaging: float) -> None:
    weights, mean, gradient = layer[_WEIGHTS], layer[_AVERAGE], layer[_GRADIENT]
    momentum, squares = layer[_MOMENTUM], layer[_SQUARES]
    eta, keep, pull = np.float32(rate), np.float32(1.0 - rate * decay), np.float32(averaging)
    tiny = np.float32(1e-12)  # added so that nothing decays into slow subnormal numbers
    for k in range(count):
        g = gradient[k] + tiny
        momentum[k] += np.float32(0.2) * (g - momentum[k])
        squares[k] += np.float32(0.001) * (g * g - squares[k])
        weight = keep * weights[k] - eta * momentum[k] / np.sqrt(squares[k] + np.float32(1e-6))
        weights[k] = weight
        mean[k] += pull * (weight - mean[k])

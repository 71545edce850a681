"""The order of arrival: by time, then features before labels, then file order."""

from dataclasses import replace

import numpy as np

from belated.core.arrays import F64, I64
from belated.engine.events import Events, TimeKind
from belated.engine.keys import position_keys
from belated.evaluate.delays import Simulation
from belated.evaluate.logs import Logs


def simulate(logs: Logs, simulation: Simulation, start: int) -> Logs:
    """The logs with made-up arrival times. `start` counts the rows that the model has seen."""
    feature_times, label_times = logs.feature_times, logs.label_times
    count = label_times.size
    if (withheld := simulation.withheld(start, count)).any():
        label_times = np.where(withheld, np.nan, label_times)
    if simulation.has_delays:
        delays = simulation.delays(logs.labels, start, logs.time_kind is TimeKind.ROWS)
        if simulation.has_late_features:
            first = simulation.label_first(start, count) & (logs.row_of_label >= 0)
            first &= np.isfinite(label_times + delays)  # with no label, none can come first
            feature_times = feature_times.copy()
            feature_times[logs.row_of_label[first]] += delays[first]
            delays[first] = 0
        label_times = label_times + delays
    return replace(logs, feature_times=feature_times, label_times=label_times)


def schedule(logs: Logs, start: int) -> Events:
    """Everything that arrives. Rows with no id are numbered from `start`."""
    has_features, has_label = np.isfinite(logs.feature_times), np.isfinite(logs.label_times)
    rows = np.flatnonzero(has_features)
    if logs.feature_keys is None or logs.label_keys is None:
        # A model counts only the rows it hears of, and a resumed run numbers on from that count.
        positions = np.cumsum(has_features | has_label) + (start - 1)
        feature_keys = label_keys = position_keys(positions)
    else:
        feature_keys, label_keys = logs.feature_keys, logs.label_keys
    times = np.concatenate([logs.feature_times[has_features], logs.label_times[has_label]])
    order = _stable_order(times, rows.size)
    return Events(
        is_label=order >= rows.size,
        keys=np.concatenate([feature_keys[has_features], label_keys[has_label]]).take(order),
        times=times.take(order),
        sources=np.concatenate([rows, logs.labels.codes[has_label]]).take(order),
        time_kind=logs.time_kind,
        table=logs.features,
        labels=logs.labels.classes,
    )


def _stable_order(times: F64, first_label: int) -> I64:
    """A stable argsort. Whole times take a vectorised sort, with positions in their low bits."""
    bits = times.size.bit_length()
    if not times.size or max(-times.min(), times.max()) >= 2.0 ** (62 - bits):
        return np.argsort(times, stable=True)
    packed = times.astype(np.int64)
    if not np.array_equal(packed, times):
        return np.argsort(times, stable=True)
    packed <<= bits
    packed |= np.arange(times.size)
    if (packed[1:first_label] > packed[:first_label][:-1]).all():
        packed[first_label:].sort()
        packed.sort(stable=True)  # merges the two sorted runs
    else:
        packed.sort()
    packed &= (1 << bits) - 1
    return packed

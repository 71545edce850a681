import numpy as np
import pytest

from tests.engine.recorder import recording_model
from tests.scripts import Event, play_batch

NOISE = np.random.default_rng(0).normal(size=4000)


def scaled(numbers):
    model, log = recording_model()
    play_batch(model, [Event(row, {"x": float(x)}, None) for row, x in enumerate(numbers)])
    return np.array([step.values[0] for step in log if step.kind == "OPEN"])


def assert_standardised(values):
    """The end of the stream comes out as the noise that it was made from."""
    assert np.abs(values[-500:] - NOISE[-500:]).mean() < 0.3


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1.7e9, 60), (0, 1e-200), (-1e250, 1e249)])
def test_any_scale_is_learned(centre, spread):
    values = scaled(centre + spread * NOISE)
    assert_standardised(values)
    assert np.abs(values[50:100] - NOISE[50:100]).mean() < 0.4


@pytest.mark.parametrize(
    "where", [slice(0, 1), slice(1, 3), slice(0, 20), slice(500, 550), slice(0, 3500, 5)]
)
@pytest.mark.parametrize("outlier", [1e200, -1.7e308, 99999.0])
def test_outliers_do_not_spoil_the_scale(where, outlier):
    numbers = NOISE.copy()
    numbers[where] = outlier
    values = scaled(numbers)
    assert np.abs(values).max() <= 6
    assert_standardised(values)


def test_an_outlier_after_a_constant_start_is_survived():
    assert_standardised(scaled(np.r_[np.zeros(100), 1e200, NOISE]))


def test_a_long_burst_of_huge_values_is_survived():
    assert_standardised(scaled(np.r_[NOISE[:500], np.full(1000, 1e200), NOISE]))


def test_a_new_level_stays_apart_from_the_old_one():
    values = scaled(np.r_[NOISE, 1e6 + 1e5 * NOISE, NOISE[:100]])
    high, low = values[7000:8000], values[8000:]
    assert low.max() < high.min() < high.max() < 6
    assert np.corrcoef(high, NOISE[3000:])[0, 1] > 0.9


def test_a_rare_flag_stands_out():
    flags = np.random.default_rng(1).random(4000) < 0.02
    values = scaled(flags)[500:]
    assert values[flags[500:]].min() > 2
    assert np.abs(values[~flags[500:]]).max() < 0.5

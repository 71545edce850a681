"""The delayed learners' defaults, on a real stream."""

from belated.learners.delayed import DELAYED
from benchmarks.streams import read_stream


def test_the_defaults_beat_the_class_prior_on_the_weather(data_folder):
    stream = read_stream(data_folder, "noaa_weather")
    losses = {spec.name: stream.log_loss(stream.replay(spec.name)) for spec in DELAYED}
    assert max(losses.values()) < 0.52  # the prior has 0.623
    assert losses["lach"] < losses["densemble"]
    assert len(set(losses.values())) == len(DELAYED)

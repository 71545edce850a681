"""The delayed learners' defaults, on a real stream."""

from benchmarks.streams import read_stream
from tests.learners.streams import learners_in


def test_the_defaults_beat_the_class_prior_on_the_weather(data_folder):
    stream = read_stream(data_folder, "noaa_weather")
    losses = {name: stream.log_loss(stream.replay(name)) for name in learners_in("delayed")}
    assert max(losses.values()) < 0.52  # the prior has 0.623
    assert losses["lach"] < losses["densemble"]
    assert len(set(losses.values())) == len(losses)

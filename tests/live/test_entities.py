"""A service with entities and text answers as one model does, through batches and crashes."""

import pytest

import belated
from belated.core.errors import ConfigError
from belated.live.backup import read_model
from belated.live.errors import StateError
from tests.engine.history.payments import NAMED, events, give
from tests.live.feeding import crash, open_store, probabilities, send


def test_batches_and_crashes_change_no_answer(tmp_path):
    stream, replies = events(600), []
    for start, size in zip(range(0, len(stream), 200), [1, 64, 200, 7, 100, 200], strict=True):
        store = open_store(tmp_path, stream=NAMED, learner="auto", memory="4MB", snapshot_every=150)
        replies += send(store, stream[start : start + 200], size=size)
        store.maintain()
        crash(store)
    model = belated.Model(memory="4MB", **NAMED)
    answers = [give(model, event) for event in stream]
    assert probabilities(replies) == [it and it.proba for it in answers]
    assert read_model(tmp_path, "").stats() == model.stats()
    with pytest.raises((StateError, ConfigError), match="--entity"):
        open_store(tmp_path, stream={"entities": ["shop"]}, learner="auto")

import json
import os
import pickle

import numpy as np
import pytest

import belated
from belated.engine.model import engine_of
from belated.engine.saving import freeze
from belated.engine.snapshot import array_file, container
from tests.scripts import awkward_script, play


@pytest.fixture
def saved(tmp_path):
    model = belated.Model("dogd")
    play(model, awkward_script(0, rows=30))
    model.save(tmp_path / "model.belated")
    return tmp_path / "model.belated"


def assert_refused(path, content, reason):
    path.write_bytes(content)
    with pytest.raises(belated.BelatedError, match=reason) as refusal:
        belated.load(path)
    assert str(path) in str(refusal.value)


def test_a_file_cut_anywhere_is_called_truncated(saved):
    content = saved.read_bytes()
    for length in [*range(60), len(content) // 2, len(content) - 1]:
        assert_refused(saved, content[:length], "truncated")


def test_any_changed_byte_is_noticed(saved):
    content = saved.read_bytes()
    for at in [*range(60), *range(60, len(content), 97)]:
        changed = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        assert_refused(saved, changed, "damaged|not a belated|newer")


def test_a_newer_format_asks_for_an_upgrade(saved):
    content = saved.read_bytes()
    assert_refused(
        saved, content[:8] + bytes([container.FORMAT_VERSION + 1]) + content[9:12], "Upgrade"
    )


def test_the_checksum_covers_the_version(saved):
    content = saved.read_bytes()
    assert_refused(saved, content[:8] + b"\1" + content[9:], "checksum")


@pytest.mark.parametrize("news", [{"learner": "unknown"}, {"options": {"unknown": 1}}])
def test_what_another_release_added_is_not_called_damage(saved, news):
    header, arrays = container.unpack(saved.read_bytes(), "")
    content = container.pack({**header, **news, "release": "9.1"}, arrays)
    assert_refused(saved, content, "saved by belated '9.1'.*unknown.*that release or a later one")


def test_a_pickle_is_foreign_and_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert_refused(tmp_path / "model", pickle.dumps(Trap()), "not a belated snapshot")
    assert not (tmp_path / "ran").exists()


def test_arrays_that_do_not_fit_together_are_refused(saved):
    header, arrays = container.unpack(saved.read_bytes(), "")
    for name in ("join.rows.id_hash", "scores.first", "join.vocabulary.scales.gain"):
        for wrong in (arrays[name][:1], arrays[name].astype(np.int8)):
            assert_refused(saved, container.pack(header, {**arrays, name: wrong}), "damaged")
    assert_refused(saved, container.pack({**header, "learner": "unknown"}, arrays), "damaged")


def test_an_option_that_is_unknown_here_is_not_called_damage(saved):
    header, arrays = container.unpack(saved.read_bytes(), "")
    header["options"]["base"] = "elsewhere"
    assert_refused(saved, container.pack(header, arrays), "cannot be opened here.*elsewhere")


def test_a_failed_save_leaves_the_old_file_and_no_litter(saved, monkeypatch):
    before = saved.read_bytes()

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(belated.BelatedError, match="No space left"):
        belated.Model("dogd").save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_bad_paths_are_explained(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "model"):
        with pytest.raises(belated.BelatedError, match="Cannot save"):
            belated.Model("dogd").save(path)
        with pytest.raises(belated.BelatedError, match="Cannot read"):
            belated.load(path)


@pytest.mark.parametrize("labels", [[True, False], [1, 0, 2**63], ["1", "é\ud800", ""]])
def test_labels_come_back_as_they_went_in(labels, tmp_path):
    model = belated.Model("dogd")
    for row, label in enumerate(labels):
        model.label(row, label)
    model.save(tmp_path / "model")
    loaded = list(belated.load(tmp_path / "model").predict({}).proba)
    assert (loaded, list(map(type, loaded))) == (labels, list(map(type, labels)))


def test_zeros_take_no_room_and_come_back_in_their_places():
    rng = np.random.default_rng(0)
    arrays = {"empty": np.zeros((0, 3), bool), "minus zero": np.full(9000, -0.0)}
    for length in (4096 * 4, 4096 * 9 + 5, 4096 * 50 - 1):
        for used in ([], [0], [-1], [4095, 4096], rng.integers(length, size=5)):
            values = arrays[f"{length} {used}"] = np.zeros(length, np.uint8)
            values[used] = 7
    header, found = container.unpack(container.pack({"a": 1}, arrays), "")
    assert header == {"a": 1}
    assert {name: (a.dtype, a.shape, a.tobytes()) for name, a in found.items()} == {
        name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()
    }
    assert sum(map(len, array_file.pieces({}, {"zeros": np.zeros(10**6)}))) < 100


def test_a_new_model_is_a_few_kilobytes():
    assert len(pickle.dumps(belated.Model())) < 8000


def test_a_frozen_model_is_not_changed_by_later_events():
    model, script = belated.Model(), awkward_script(0)
    play(model, script[:500])
    expected, seal = model.__getstate__(), freeze(engine_of(model))
    play(model, script[500:])
    assert seal() == expected != model.__getstate__()


@pytest.mark.parametrize(
    "arrays",
    [
        [["a", "|O", [1], []]],
        [["a", "<f8", [-1], []]],
        [["a", "<f8", [2**62, 4], []]],
        [["a", "<f8", [1], [[0, 8]]]],
        [["a", "<f8", [1], [[8, 0]]]],
        [["a", "<f8", "x", 1]],
        [["a", "<f8", [10**400], []]],
        7,
    ],
)
def test_a_sealed_file_with_nonsense_inside_is_refused(saved, arrays):
    contents = json.dumps({"header": {"memory": 10**6}, "arrays": arrays}).encode()
    assert_refused(
        saved, container.seal([len(contents).to_bytes(4, "little"), contents]), "decoded"
    )

import copy

import numpy as np
import pytest

from belated.core.arrays import F32, I32, I64
from belated.core.jit.compiled import kernel
from belated.core.state import State, scratch, stored
from belated.engine.snapshot import states


class Part(State):
    scale: float = stored("scale")
    table: F32 = stored("table", "row", 2)


class Whole(State):
    calls: int = stored("calls")
    done: bool
    part: Part = stored("part")
    links: I32 = stored("links", "row", fill=-1, refers="row")


@kernel
def fill(whole):
    whole.calls += 1
    whole.done = True
    for row in range(whole.links.size):
        whole.part.table[row, 1] = row * whole.part.scale


@pytest.fixture
def whole():
    whole = Whole()
    whole.resize({"row": 4})
    whole.part.scale = 0.5
    fill(whole)
    return whole


def test_kernels_and_python_see_the_same_members(whole):
    assert (whole.calls, whole.done) == (1, True)
    assert whole.part.table[:, 1].tolist() == [0, 0.5, 1, 1.5]


def test_growing_keeps_entries_and_fills_the_rest(whole):
    whole.links[:] = 2
    whole.resize({"row": 5})
    assert whole.links.tolist() == [2, 2, 2, 2, -1]
    fill(whole)
    assert whole.part.table[4, 1] == 2
    assert whole.nbytes({"row": 10}) == 120


def test_keeping_some_rows_renumbers_references(whole):
    whole.links[:] = [3, 3, 1, 0]
    whole.keep("row", np.array([0, 2, 3]), 4)
    assert whole.links.tolist() == [2, -1, 0]
    assert whole.part.table[:, 1].tolist() == [0, 1, 1.5]


def test_a_state_is_copied_only_through_export(whole):
    with pytest.raises(TypeError, match="export"):
        copy.deepcopy(whole)
    twin = Whole()
    states.restore({"it": twin}, copy.deepcopy(states.export({"it": whole})))
    fill(twin)
    assert (twin.calls, whole.calls, twin.part.scale) == (2, 1, 0.5)


class Ring(State):
    rate: float
    head: int = stored("head", below="entry")
    count: int = stored("count", most="entry")
    marked: int = stored("marked", most=lambda ring: ring.count)
    total: int = stored("total")
    values: F32 = stored("values", "entry")
    following: I32 = stored("following", "entry", fill=-1, refers="entry")
    work: F32 = scratch("entry")


def restored_ring(**changed):
    ring, twin = Ring(), Ring()
    ring.resize({"entry": 4})
    ring.count = 2
    arrays = states.export({"ring": ring})
    for name, value in changed.items():
        arrays[f"ring.{name}"][0] = value
    states.restore({"ring": twin}, arrays)
    return twin


def test_scratch_and_settings_are_not_stored_and_scratch_is_sized_on_loading():
    assert {*Ring().export()} == {"head", "count", "marked", "total", "values", "following"}
    assert restored_ring().work.shape == (4,)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("head", 0, 3), ("count", 0, 4), ("marked", 0, 2), ("total", 0, 2**62), ("following", -1, 3)],
)
def test_a_load_holds_each_member_to_its_declared_bounds(name, least, most):
    for value in (least, most):
        assert restored_ring(**{name: value}).as_array(name)[0] == value
    for value in (least - 1, most + 1):
        with pytest.raises(ValueError, match=f"wrong ring.{name}"):
            restored_ring(**{name: value})


def test_a_renamed_attribute_opens_what_was_stored_before():
    class Renamed(State):
        factor: float = stored("scale")
        cells: F32 = stored("table", "place", 2)

    old, new = Part(), Renamed()
    old.resize({"row": 3})
    old.scale, old.table[2, 1] = 0.5, 7.0
    states.restore({"part": new}, states.export({"part": old}))
    assert (new.factor, new.cells[2, 1], new.sizes) == (0.5, 7.0, {"place": 3})


def test_two_members_cannot_share_a_stored_name():
    with pytest.raises(TypeError, match="one name"):

        class Copied(Part):
            other: float = stored("scale")


def test_a_default_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="step starts at zero"):

        class Descent(State):
            step: float = 0.1


def test_an_array_with_room_grows_in_place_and_keeps_its_fill():
    class Table(State):
        links: I64 = stored("links", "row", 2, fill=-1)

    table = Table()
    table.resize({"row": 20_000}, room=4)
    table.links[:], address = 7, table.links.ctypes.data
    for rows, has_moved in ((70_000, False), (90_000, True)):
        table.resize({"row": rows})
        assert (table.links.ctypes.data != address) == has_moved
        assert (table.links[:20_000] == 7).all()
        assert (table.links[20_000:] == -1).all()

"""Kernels index and call through code of our own, which must agree with Python."""

import itertools
import math
import os
import subprocess
import sys

import numpy as np

from belated.core.arrays import BOOL, F32, F64, I32
from belated.core.jit.compiled import helper, kernel, optional_helper
from belated.core.state import State, stored


class Grid(State):
    cube: F32 = stored("cube", "row", 3, "slot")
    flags: BOOL = stored("flags", 2)
    where: I32 = stored("where", 2)
    out: F64 = stored("out", 8)


def index_every_way(grid):
    i, j = grid.where[0], grid.where[1]
    plane, row, column = grid.cube[i], grid.cube[i, j], grid.cube[i, :, j]
    grid.out[0] = grid.cube[i, j, 3] + plane[j, 1] + row[2]
    grid.out[1] = column[2] + row[1:][2] + grid.cube[1:, j][0, 1]
    grid.out[2] = plane.size + 100 * row.size + 10_000 * plane.shape[0]
    grid.cube[i, j, 0] = 7
    column[0] = -1.5
    grid.cube[0, 1] = 9.0
    grid.cube[0, 2, 1:3] = 4.0
    grid.flags[1] = not grid.flags[0]
    for value in row:
        grid.out[3] += value


def test_indexing_agrees_with_numpy():
    grids = Grid(), Grid()
    for grid, run in zip(grids, (index_every_way, kernel(index_every_way)), strict=True):
        grid.resize({"row": 2, "slot": 5})
        grid.cube[:], grid.where[:] = np.arange(30).reshape(2, 3, 5), (1, 2)
        run(grid)
    np.testing.assert_equal(grids[1].export(), grids[0].export())


class IdleGrid(Grid):
    pass


def test_an_optional_helper_is_compiled_only_for_its_own_class():
    @optional_helper
    def mark(grid: Grid, value: float):
        grid.out[0] = value

    @optional_helper
    def beyond_numba(grid: Grid):
        os.getpid()

    used, idle = Grid(), IdleGrid()
    for grid in used, idle:
        kernel(lambda it: mark(it, 2.5))(grid)
    assert (used.out[0], idle.out[0]) == (2.5, 0)
    assert kernel(lambda it: beyond_numba(it))(idle) is None


def extremes(a: float, b: float, n: int):
    return min(a, b), max(a, b), max(a, 0, b), min(n, 2), max(n, a), int(n * 0.7), int(n > 0)


def test_min_max_and_int_agree_with_python():
    inner = helper(extremes)
    compiled = kernel(lambda a, b, n: inner(a, b, n))
    numbers = (-1.5, 0.0, 2.5, math.inf, math.nan)
    for arguments in itertools.product(numbers, numbers, (-3, 0, 5)):
        np.testing.assert_array_equal(compiled(*arguments), extremes(*arguments), str(arguments))


def test_a_helper_takes_any_integer_as_a_signed_one_of_64_bits():
    @helper
    def less_one(n: int) -> int:
        return (n - 1) >> 1

    compiled = kernel(lambda values: less_one(values[0]))
    found = [compiled(np.zeros(1, kind)) for kind in (np.uint8, np.uint64, np.int32)]
    assert found == [less_one(0)] * 3 == [-1] * 3


def test_a_kernel_is_compiled_for_each_type_of_argument():
    double = kernel(lambda x: x + x)
    found = [double(x) for x in (2, 2.5, True, np.float32(0.25), 3)]
    assert [(x, type(x)) for x in found] == [(x, type(x)) for x in (4, 5.0, 2, 0.5, 6)]


OUT_OF_BOUNDS = """
from belated.core.arrays import I64
from belated.core.jit.compiled import bind, inline_helper, kernel, rare_helper, vector_helper
from belated.core.state import State, stored

class Table(State):
    cells: I64 = stored("cells", 2, 3)

@inline_helper
def write(table: Table, at: int):
    table.cells[0, at] = 1

@vector_helper
def read_row(table: Table, at: int):
    return table.cells[at][0]

@rare_helper
def read_slice(table: Table, at: int):
    return table.cells[:, 0][at]

@kernel
def run(table, a, b, c, d):
    write(table, b)
    return table.cells[a, 0] + read_row(table, c) + read_slice(table, d)

call = bind(run, Table(), later=(0, 0, 0, 0))
call(1, 2, 1, 1)
for place in range(4):
    for index in (-1, 3):
        try:
            call(*(index if at == place else 0 for at in range(4)))
        except IndexError:
            print("caught")
"""


def test_bounds_checks_fire_in_bound_kernels_and_in_helpers():
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    output = subprocess.check_output([sys.executable, "-c", OUT_OF_BOUNDS], env=environment)
    assert output.split() == [b"caught"] * 8

"""Functions in the span of a buffer of points.

With L the Cholesky factor of the points' kernel matrix, the function with coefficients b is held
as a = L'b, its coordinates in an orthonormal basis. A row's own coordinates are z = inv(L) k(x).
So f(x) = a.z, the norm of f is that of a, and projecting K(x, .) onto the span gives z itself.
L gains a line when a point comes, and is rotated back into shape when one leaves.

With several candidates, each has its own functions, and those with a narrow kernel a second basis.
"""

import math

import numpy as np

from belated.core.arrays import F32, F64, I32
from belated.core.jit.compiled import helper, inline_helper, kernel, rare_helper
from belated.core.random import Random, below
from belated.core.state import State, scratch, stored
from belated.learners.algebra import dot, factorise, fill
from belated.learners.evolving.candidates import FIRST_NARROW, Choice
from belated.learners.evolving.similarity import is_radial, polynomial, radial

JITTER = 1e-6  # on the kernel matrix's diagonal
_FIRST, _FINAL = 8, 64  # points; the width is set at each power of two from one to the other
_GAPS = 1.2  # the width, in typical distances from a point to its nearest neighbour
_NARROWEST = 0.15  # of the typical distance between any two points; for data with many ties
_NARROW_MOST, _NARROW_LEAST = 0.4, 0.1  # the narrow kernel's width, as a share of the usual one
_NARROW_GAPS = 1.7  # and its most, in typical distances to a nearest neighbour in the buffer
_NARROW_REVIEWS = (128, 256, 512, 1024, 2048, 4096)  # rows offered


class Span(State):
    """The "point" axis is one longer than the buffer, so that a point can come before one goes."""

    kind: int  # of kernel: an index of KERNELS
    count: int = stored("count", below="point")
    offered: int = stored("offered")  # rows offered to the reservoir
    width: float = stored("width")
    narrow_width: float = stored("narrow_width")
    is_width_final: bool = stored("is_width_final")
    choice: Choice = stored("choice")

    # The column of `points` and entry of `norms` for each of the buffer's points; then free ones.
    stored_at: I32 = stored("stored_at", "point", below="point")
    points: F32 = stored("points", "slot", "point")
    norms: F64 = stored("norms", "point")  # a recycled slot stays in, as a feature of no later row
    # L. Until the width is final, the squared distances between points lie above the diagonal.
    factor: F64 = stored("factor", "basis", "point", "point")
    functions: F64 = stored("functions", "candidate", "output", "point")

    distances: F64 = scratch("point")  # squared, from the row to each point
    coordinates: F64 = scratch("basis", "point")
    spare: F64 = scratch(2, "point")

    def fit_into(self, length: int, heads: int, random: Random) -> None:
        """Give the "point" axis a new length, projecting away points drawn at random."""
        if self.count >= length:
            _shrink(self, length - 1, heads, random)
        if length != self.sizes["point"]:
            self.points, self.norms = self.points[:, self.stored_at], self.norms[self.stored_at]
            self.resize({"point": length})
            self.stored_at = np.arange(length, dtype=np.int32)


@kernel
def _shrink(span: Span, count: int, heads: int, random: Random) -> None:
    while span.count > count:
        remove(span, below(random, span.count), heads)


@inline_helper
def basis_of(span: Span, candidate: int) -> int:
    return int(candidate >= FIRST_NARROW and len(span.factor) > 1)


@inline_helper
def width_of(span: Span, basis: int) -> float:
    return span.narrow_width if basis else span.width


@inline_helper
def set_width(span: Span, width: float) -> None:
    span.width, span.narrow_width = width, _NARROW_MOST * width


@helper
def locate(span: Span, slots: I32, values: F64, cells: int) -> None:
    """Set the row's `distances` and `coordinates`."""
    products, norm = span.spare[0], 0.0
    fill(products, 0.0, products.size)
    for k in range(cells):
        value, line = values[k], span.points[slots[k]]
        norm += value * value
        for at in range(products.size):
            products[at] += value * line[at]
    for s in range(span.count):
        at = span.stored_at[s]
        span.distances[s] = max(norm + span.norms[at] - 2.0 * products[at], 0.0)
    for basis in range(len(span.factor)):
        z, width = span.coordinates[basis], width_of(span, basis)
        scale = -0.5 / width**2
        for s in range(span.count):
            if is_radial(span.kind):
                z[s] = radial(span.kind, scale * span.distances[s])
            else:
                at = span.stored_at[s]
                z[s] = polynomial(span.kind, width, products[at], norm, span.norms[at])
        _solve_forward(span.factor[basis], z, span.count)


@helper
def _solve_forward(factor: F64, vector: F64, count: int) -> None:
    for s in range(count):
        line = factor[s]
        vector[s] = (vector[s] - dot(line, vector, 0, s)) * (1.0 / line[s])


@rare_helper
def append(span: Span, slots: I32, values: F64, cells: int) -> None:
    """Add the row just located. The functions stay as they are, and its coordinates grow by one."""
    last, at = span.count, span.stored_at[span.count]
    for slot in range(len(span.points)):
        span.points[slot, at] = 0.0
    for k in range(cells):
        span.points[slots[k], at] = values[k]
    span.norms[at] = dot(values, values, 0, cells)
    for basis in range(len(span.factor)):
        factor, z = span.factor[basis], span.coordinates[basis]
        z[last] = math.sqrt(max(1.0 + JITTER - dot(z, z, 0, last), JITTER))
        for s in range(last):
            factor[s, last], factor[last, s] = span.distances[s], z[s]
        factor[last, last] = z[last]
    for candidate in range(len(span.functions)):
        for head in range(span.functions.shape[1]):
            span.functions[candidate, head, last] = 0.0
    span.count += 1


@rare_helper
def remove(span: Span, leaving: int, heads: int) -> None:
    """Drop a point, and project the functions onto the span of the rest."""
    span.count -= 1
    span.is_width_final = True
    cosines, sines, freed = span.spare[0], span.spare[1], span.stored_at[leaving]
    for s in range(leaving, span.count):
        span.stored_at[s] = span.stored_at[s + 1]
    span.stored_at[span.count] = freed
    for basis in range(len(span.factor)):
        for s in range(leaving, span.count):
            line = span.factor[basis, s]
            for j in range(s + 2):
                line[j] = span.factor[basis, s + 1, j]
            _rotate(line, cosines, sines, leaving, s)
            length = math.sqrt(line[s] ** 2 + line[s + 1] ** 2)
            cosines[s], sines[s], line[s] = line[s] / length, line[s + 1] / length, length
        for candidate in range(len(span.functions)):
            for head in range(heads if basis_of(span, candidate) == basis else 0):
                _rotate(span.functions[candidate, head], cosines, sines, leaving, span.count)


@helper
def _rotate(vector: F64, cosines: F64, sines: F64, start: int, stop: int) -> None:
    for j in range(start, stop):
        one, other = vector[j], vector[j + 1]
        vector[j] = cosines[j] * one + sines[j] * other
        vector[j + 1] = cosines[j] * other - sines[j] * one


@helper
def draw_replaced(span: Span, random: Random) -> int:
    """Reservoir sampling (Vitter), for a full buffer: the point that this row replaces, or -1."""
    drawn = below(random, span.offered)
    return drawn if drawn < span.count else -1


@rare_helper
def guess_width(cells: int) -> float:
    """Until there are points to measure: standardised rows lie about sqrt(2 cells) apart."""
    return 0.7 * math.sqrt(max(cells, 1))


@rare_helper
def review_width(span: Span, heads: int) -> None:
    """After `append`, set the width from the points' gaps. Functions keep their values there."""
    count = span.count
    span.is_width_final = count >= min(_FINAL, span.stored_at.size - 1)
    if not (span.is_width_final or (count >= _FIRST and count & (count - 1) == 0)):
        return
    gaps, spread = _measure(span.factor[0], count)
    if spread < 1e-3:
        return
    set_width(span, max(_GAPS * gaps, _NARROWEST * spread) / count)
    for basis in range(len(span.factor)):
        _refactorise(span, basis, heads)


@inline_helper
def is_narrow_width_due(span: Span) -> bool:
    return len(span.factor) > 1 and span.offered in _NARROW_REVIEWS


@rare_helper
def review_narrow_width(span: Span, heads: int) -> None:
    """Narrow it to suit the whole buffer. The first rows were few, and were scaled on fewer."""
    count, factor = span.count, span.factor[1]
    for s in range(count):
        for other in range(s + 1, count):
            factor[s, other] = span.norms[span.stored_at[s]] + span.norms[span.stored_at[other]]
    for slot in range(len(span.points)):
        for s in range(count):
            twice = 2.0 * np.float64(span.points[slot, span.stored_at[s]])
            for other in range(s + 1, count if twice != 0 else 0):
                factor[s, other] -= twice * span.points[slot, span.stored_at[other]]
    for s in range(count):
        for other in range(s + 1, count):
            factor[s, other] = max(factor[s, other], 0.0)
    width = max(_NARROW_GAPS * _measure(factor, count)[0] / count, _NARROW_LEAST * span.width)
    if width < span.narrow_width:
        span.narrow_width = width
        _refactorise(span, 1, heads)


@rare_helper
def _measure(squares: F64, count: int) -> tuple[float, float]:
    """The sums over points of the least and of the mean distance to another."""
    gaps = spread = 0.0
    for s in range(count):
        nearest = math.inf
        for other in range(count):
            if other != s:
                distance = math.sqrt(squares[min(s, other), max(s, other)])
                nearest, spread = min(nearest, distance), spread + distance / (count - 1)
        gaps += nearest
    return gaps, spread


@rare_helper
def _refactorise(span: Span, basis: int, heads: int) -> None:
    count, factor, width = span.count, span.factor[basis], width_of(span, basis)
    for candidate in range(len(span.functions)):
        for head in range(heads if basis_of(span, candidate) == basis else 0):
            function = span.functions[candidate, head]
            for s in range(count - 1, -1, -1):
                function[s] = dot(factor[s], function, 0, s + 1)
    for s in range(count):
        for other in range(s):
            factor[s, other] = radial(span.kind, -0.5 * factor[other, s] / width**2)
        factor[s, s] = 1.0 + JITTER
    factorise(factor, count)
    for candidate in range(len(span.functions)):
        for head in range(heads if basis_of(span, candidate) == basis else 0):
            _solve_forward(factor, span.functions[candidate, head], count)

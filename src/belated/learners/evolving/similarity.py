"""The Mercer kernels that a span can have. Each is scaled to K(x, x) = 1, so one step suits all."""

import math

from belated.core.jit.compiled import inline_helper

KERNELS = ("gaussian", "laplacian", "linear", "quadratic")
GAUSSIAN, LAPLACIAN, LINEAR, QUADRATIC = range(4)
_FAINTEST = -60.0  # an exponent; spares the subnormal numbers


@inline_helper
def is_radial(kind: int) -> bool:
    return kind <= LAPLACIAN


@inline_helper
def radial(kind: int, exponent: float) -> float:
    """K, given the Gaussian's exponent: minus half the squared distance, in widths."""
    if kind == LAPLACIAN:
        exponent = -math.sqrt(-2.0 * exponent)
    return math.exp(max(exponent, _FAINTEST))


@inline_helper
def polynomial(kind: int, width: float, product: float, norm: float, other_norm: float) -> float:
    """The cosine of two rows with `width` as one more feature, or its square. Norms are squared."""
    bias = width * width
    cosine = (bias + product) / math.sqrt((bias + norm) * (bias + other_norm))
    return cosine * cosine if kind == QUADRATIC else cosine

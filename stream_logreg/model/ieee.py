"""`exp` and `log` from IEEE arithmetic alone, each within one unit in the last place.

C libraries round these differently, and one library does so on different processors. A follower
must compute the learner's very bits, so the step calls none of their functions but `sqrt`.
"""

import math
from decimal import Decimal

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled, entry_point


def _split(exact: Decimal, bits: int) -> tuple[float, float]:
    """A number cut to so many binary places, and what that leaves out."""
    high = int(exact * 2**bits) / 2**bits
    return high, float(exact - Decimal(high))


_PART_BITS = 7
_PARTS = 2**_PART_BITS
_ROOTS_OF_TWO = np.array([_split(2 ** (Decimal(part) / _PARTS), 52) for part in range(_PARTS)])
# With so few bits, the first half times any exponent is exact.
_LN2_HIGH, _LN2_LOW = _split(Decimal(2).ln(), 32)
_PARTS_IN_A_UNIT = float(_PARTS / Decimal(2).ln())
_LARGEST = 800.0  # beyond it, e^x is 0 or infinite
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.int64)


@compiled
def _power_of_two(exponent: int) -> float:
    return float(np.int64((exponent + 1023) << 52).view(np.float64))


@entry_point
def exp(x: float) -> float:
    """e^x is 2^(k / 128) · e^r, where r is small enough for five terms of Taylor's series."""
    if not abs(x) < _LARGEST:
        return 0.0 if x < 0 else x * math.inf
    k = int(x * _PARTS_IN_A_UNIT + math.copysign(0.5, x))
    r = x - k * (_LN2_HIGH / _PARTS) - k * (_LN2_LOW / _PARTS)
    growth = r + r * r * (1 / 2 + r * (1 / 6) + r * r * (1 / 24 + r * (1 / 120)))
    part, exponent = np.uint64(k & (_PARTS - 1)), k >> _PART_BITS
    high, low = _ROOTS_OF_TWO[part, 0], _ROOTS_OF_TWO[part, 1]
    # In two halves, since 2^exponent itself may be out of range.
    half = exponent >> 1
    return (
        float(high + (low + high * growth)) * _power_of_two(half) * _power_of_two(exponent - half)
    )


@entry_point
def log(x: float) -> float:
    """For a finite x > 0. With x = 2^k (1 + f) and s = f / (2 + f), it is k ln 2 + 2 atanh s."""
    shift = 64 if x < 1e-300 else 0  # a subnormal number has no exponent to read
    bits = np.float64(x * _power_of_two(shift)).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    f = np.int64(bits - (exponent << 52)).view(np.float64) - 1
    k, s, series = exponent - shift, f / (2 + f), 0.0
    for power in range(23, 1, -2):
        series = (series + 2 / power) * (s * s)
    half_square = f * f / 2
    return float(k * _LN2_HIGH + (f - (half_square - (s * (half_square + series) + k * _LN2_LOW))))


@entry_point
def sigmoid(z: float) -> float:
    return 1 / (1 + exp(-z))


def probabilities(logits: Floats) -> Floats:
    """
    >>> probabilities(np.array([-1000.0, 0.0, 1000.0])).tolist()
    [0.0, 0.5, 1.0]
    """
    result = np.array(logits, float, order="C")
    _take_sigmoids(result.reshape(-1))
    return result


@entry_point
def _take_sigmoids(values: Floats) -> None:
    for index, logit in enumerate(values):
        values[index] = sigmoid(logit)

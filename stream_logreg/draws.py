"""Draws for a sample, which depend on nothing but a number, so a replay takes the same sample."""

from typing import Any

from stream_logreg.compiled import compiled


@compiled
def even_draw(numbers: Any) -> Any:
    """Multiples of the golden ratio, in (0, 1]: any run of numbers, at any stride, spreads evenly.
    Python may give an array."""
    return ((numbers * 0x9E3779B97F4A7C1 & 2**60 - 1) + 1) * 2.0**-60

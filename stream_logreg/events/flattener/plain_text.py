"""Text that only looks like fields, as a customer may type it, must not cost its event."""

from collections.abc import Container, Iterator
from itertools import count
from typing import Any

from stream_logreg.events.event import MAX_DEPTH
from stream_logreg.events.fields import JSON_STARTS

_TRIED_ALONE = 3


def with_plain_texts(event: Any, drops: bool) -> list[Any]:
    """Copies in which such texts will not be unpacked: each of the first alone, and then all. With
    `drops`, they are left out instead."""
    every = _copied(event, range(2**62), numbers := count(), drops, MAX_DEPTH)
    if (texts := next(numbers)) < 2:
        return [every] * texts
    alone = range(min(texts, _TRIED_ALONE))
    return [*(_copied(event, [each], count(), drops, MAX_DEPTH) for each in alone), every]


def _copied(
    value: Any, chosen: Container[int], numbers: Iterator[int], drops: bool, depth: int
) -> Any:
    if type(value) is str and value.startswith(JSON_STARTS) and next(numbers) in chosen:
        return None if drops else f" {value}"  # the deriver trims the space
    if depth and type(value) is dict:
        return {
            key: _copied(each, chosen, numbers, drops, depth - 1) for key, each in value.items()
        }
    if depth and type(value) is list:
        return [_copied(each, chosen, numbers, drops, depth - 1) for each in value]
    return value

"""The shape of a stream's events: the members that they have, and the kind of value in each.

It is learned from records that were accepted. It decides how fast a record is read, and never what
the record means.
"""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, TypeAlias

from stream_logreg.events.event import EXACT_WHOLE, MAX_NAME_LENGTH
from stream_logreg.events.fields import AVRO_BRANCH, CHANGE_MARKS, unwrapped
from stream_logreg.events.selection import canonical

MAX_SHAPE_DEPTH = 8
MAX_MEMBERS = 1024
_ESCAPED_IN_JSON = re.compile(r'["\\\x00-\x1f]')  # msgspec takes no such name for a field
# An object with nothing but such keys may be a wrapper: Avro's, Spark's or Kafka Connect's.
_WRAPPER_MARKS = frozenset(["indices", "schema"])
_OTHER_WRAPPER_KEYS = frozenset(["size", "values", "type", "payload"])


class ValueKind(IntEnum):
    """Each takes in those before it."""

    NULL = 0
    NUMBER = 1  # or a boolean
    STRING = 2
    SCALAR = 3  # also long text, and a number that a float cannot hold exactly
    ANY = 4


Shape: TypeAlias = dict[str, "Shape | ValueKind"]


def widen(shape: Shape | ValueKind, value: Any, depth: int = 0) -> Shape | ValueKind:
    """The shape that also fits this value. An object stays one, whatever else is seen there.

    >>> widen(widen(ValueKind.NULL, {"a": 1, "b": {"c": None}}), {"a": "x", "d": [1]})
    {'a': <ValueKind.STRING: 2>, 'b': {'c': <ValueKind.NULL: 0>}, 'd': <ValueKind.ANY: 4>}
    """
    if type(value) is not dict:
        return shape if isinstance(shape, dict) else max(shape, _kind_of(value))
    if depth > MAX_SHAPE_DEPTH or (shape and not isinstance(shape, dict)):
        return ValueKind.ANY
    members = shape if isinstance(shape, dict) else {}
    for key in filter(_may_be_member, value):
        members[key] = widen(members.get(key, ValueKind.NULL), value[key], depth + 1)
    # Every event pays for each member, so an object whose keys are its data has none.
    is_sparse = len(members) > 4 * len(value) + 64
    return ValueKind.ANY if is_sparse or may_be_wrapper(members, members) else members


def may_be_wrapper(members: Shape, present: Iterable[str]) -> bool:
    """Whether an object of this shape could be a wrapper, though it has all the `present` keys."""
    marks = {key for key in members if key in _WRAPPER_MARKS or AVRO_BRANCH.fullmatch(key)}
    return bool(marks) and (marks | _OTHER_WRAPPER_KEYS).issuperset(present)


def count_members(shape: Shape | ValueKind) -> int:
    return len(shape) + sum(map(count_members, shape.values())) if isinstance(shape, dict) else 0


def _may_be_member(key: str) -> bool:
    return key not in CHANGE_MARKS and canonical(key) == key and not _ESCAPED_IN_JSON.search(key)


def _kind_of(value: Any) -> ValueKind:
    if value is None:
        return ValueKind.NULL
    if type(value) is list or unwrapped(value) is not value:
        return ValueKind.ANY
    if type(value) is str:
        return ValueKind.STRING if len(value) <= MAX_NAME_LENGTH else ValueKind.SCALAR
    return ValueKind.SCALAR if abs(value) >= EXACT_WHOLE else ValueKind.NUMBER

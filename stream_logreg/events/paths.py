"""The values at a dotted path, in a run of documents at a time. A key may itself hold dots.

A path enters a list by a position, or by a key if the list is one of keys and values.
"""

import copy
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from stream_logreg.events.containers import from_pairs
from stream_logreg.events.event import MAX_DEPTH
from stream_logreg.events.fields import as_object, as_scalar, unwrapped

Document = dict[str, Any]


def take(documents: list[Document], path: str, remove: bool = True) -> list[Any]:
    """Remove and return each one's value, or None. An object that is left empty goes too.

    >>> take([{"user": '{"geo.city": "Oslo"}'}, {"user": 7}], "user.geo.city")
    ['Oslo', None]
    >>> take([{"a": [{"b": 1}]}, {"a": [{"key": "0", "value": {"b": 2}}]}], "a.0.b")
    [1, 2]
    """
    if "." not in path:
        return list(map(dict.pop if remove else dict.get, documents, repeat(path), repeat(None)))
    found: list[Any] = [None] * len(documents)
    if any(map(dict.__contains__, documents, repeat(path))):
        found = list(map(dict.pop if remove else dict.get, documents, repeat(path), repeat(None)))
        documents = [
            each if value is None else {} for each, value in zip(documents, found, strict=True)
        ]
    for dot in (at for at, character in enumerate(path) if character == "."):
        values = _take_inside(documents, path[:dot], path[dot + 1 :], remove)
        if None not in values:
            return values
        found = [
            later if value is None else value for value, later in zip(found, values, strict=True)
        ]
        documents = [
            each if value is None else {} for each, value in zip(documents, found, strict=True)
        ]
    return found


def _take_inside(documents: list[Document], key: str, path: str, remove: bool) -> list[Any]:
    holders: list[Any] = list(map(dict.get, documents, repeat(key)))
    first, lists = path.partition(".")[0], {}
    for row in [row for row, each in enumerate(holders) if type(each) is not dict or len(each) < 2]:
        inner = holders[row] and as_object(holders[row])
        if type(inner) is list:
            inner = from_pairs(inner) or inner
        if remove and inner is not holders[row]:
            documents[row][key] = inner
        if type(inner) is list and first.isdecimal() and int(first) < len(inner):
            lists[row], inner = inner, {first: inner[int(first)]}
        holders[row] = inner if type(inner) is dict else {}
    values = take(holders, path, remove)
    for row, items in lists.items() if remove else ():
        items[int(first)] = holders[row].get(first)  # the others keep their positions
        holders[row] = items.count(None) < len(items)
    if remove and not all(holders):
        for document, holder, value in zip(documents, holders, values, strict=True):
            if not holder and value is not None:
                del document[key]
    return values


def take_scalars(documents: list[Document], path: str) -> list[Any]:
    """As `take`, for an id, a label, a weight or a time. See `as_scalar`."""
    values = take(documents, path)
    kinds = set(map(type, values))
    is_plain = kinds.isdisjoint((dict, float)) and (str not in kinds or "" not in values)
    return values if is_plain else list(map(as_scalar, values))


def find(documents: list[Document], path: str, features: str) -> list[Any]:
    """Copies of the values at a path from the event's top, or else from its `features`, out of any
    Avro union. None where there is none.

    >>> [find([{"a": '{"b.c": {"int": 1}}'}], path, "a") for path in ("a.b.c", "b.c", "a.b")]
    [[1], [1], [None]]
    >>> find([{"b": "", "a": {"b": 1}}, {"b": "", "a": {}}], "b", "a")
    [1, '']
    """
    values = take(documents, path, remove=False)
    if rows := [row for row, value in enumerate(values) if as_scalar(value) is None]:
        inside = take([documents[row] for row in rows], f"{features}.{path}", remove=False)
        for row, value in zip(rows, inside, strict=True):
            values[row] = values[row] if value is None else value
    return [_detached(value) if type(value) in (dict, list) else value for value in values]


def _detached(value: Any) -> Any:
    return copy.deepcopy(unwrapped(value) if type(value) is dict else value)


def leaves_of(value: Any, path: str = "", depth: int = MAX_DEPTH) -> Iterator[tuple[str, Any]]:
    """Each value that holds no others, with its path. A list's items have the list's.

    >>> list(leaves_of({"a": [{"b": 1}, {"b": None}], "c": "{'d': 'x'}"}))
    [('a.b', 1), ('c.d', 'x')]
    """
    value = as_object(value) if type(value) is str else value
    value = (from_pairs(value) or value) if type(value) is list else value
    if type(value) is dict:
        for key, inner in value.items() if depth else ():
            yield from leaves_of(inner, f"{path}.{key}" if path else key, depth - 1)
    elif type(value) is list:
        for inner in value if depth else ():
            yield from leaves_of(inner, path, depth - 1)
    elif value is not None:
        yield path, value


def paths_in(document: Document, prefix: str = "") -> list[str]:
    """The dotted paths of its values, the shallow ones first."""
    nested = {key: value for key, value in document.items() if type(value) is dict}
    return [prefix + key for key in document if key not in nested] + [
        path for key, inner in nested.items() for path in paths_in(inner, f"{prefix}{key}.")
    ]

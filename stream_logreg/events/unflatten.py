"""Flat features turned back into the values that they came from, as far as they still tell.

Names stay flat, but for the positions of a list. What a flattener added of its own is taken out.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.event import EXACT_WHOLE, MAX_FEATURES
from stream_logreg.events.fields import as_text
from stream_logreg.events.packed import CROSS_MARK, Fields
from stream_logreg.events.words import TEXT_MARK

# The indices of Spark's sparse vector are no positions in a list.
_POSITION = re.compile(r"(?s)(.*)(?<!\.values)\.(0|[1-9][0-9]{0,4})")
# No pattern can be matched against such a name, so it may be that of an ignored field.
_SHORTENED = re.compile(r"(?s).{64}…[0-9a-f]{16}")

FlagsOf = Callable[[str], frozenset[str] | None]


def unflatten(flat: Fields, settings: ModelSettings, flags_of: FlagsOf) -> Fields:
    """`settings` and `flags_of` are those that the features were flattened by.

    >>> unflatten({"v.0": 7.0, "v.1": 2.0, "v": ["2", "7"]}, ModelSettings(), lambda _: None)
    {'v': [7, 2]}
    """
    has_crosses = settings.events.cross and not settings.derives
    fields = {
        name: _value(value, flags_of(name) or frozenset(), settings.derives)
        for name, value in flat.items()
        if not (has_crosses and CROSS_MARK in name) and not _SHORTENED.fullmatch(name)
    }
    _gather_lists(fields, settings.derives)
    return fields


def _value(value: Any, flags: frozenset[str], derives: bool) -> Any:
    if "text" in flags:
        if type(value) is str:
            return value.removeprefix(TEXT_MARK)
        return " ".join(value) if type(value) is list and not derives else value
    if "categorical" in flags:
        token = value[0] if derives and type(value) is list and len(value) == 1 else value
        return _spelled(token) if type(token) is str else token
    return value


def _spelled(token: str) -> Any:
    """The number or boolean that `as_text` writes so, or else the text."""
    with suppress(ValueError):
        if abs(number := float(token)) < EXACT_WHOLE and as_text(number) == token:
            return number
    return {"true": True, "false": False}.get(token, token)


def _gather_lists(fields: Fields, derives: bool) -> None:
    lists: dict[str, dict[int, float]] = defaultdict(dict)
    for name, value in fields.items():
        if type(value) is float and (found := _POSITION.fullmatch(name)):
            lists[found[1]][int(found[2])] = value
    for name, items in lists.items():
        # A model that derives also keeps a list of whole numbers as a set, under its own name.
        has_codes, length = derives and type(fields.get(name)) is list, max(items) + 1
        if length <= MAX_FEATURES and (has_codes or (name not in fields and length == len(items))):
            is_whole = (has_codes or not derives) and all(map(float.is_integer, items.values()))
            kind = int if is_whole else float
            fields[name] = [kind(items[at]) if at in items else None for at in range(length)]
            for at in items:
                del fields[f"{name}.{at}"]

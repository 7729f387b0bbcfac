"""An event's nested fields, flattened into named numbers and categories."""

import itertools
import math
from typing import Any

from stream_logreg.events.event import MAX_DEPTH, MAX_FEATURES, MAX_VALUE, Category, Features
from stream_logreg.events.fields import as_text, quote
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.settings import EventSettings

_ONLY_TEXT = {str}


class Flattener:
    def __init__(self, settings: EventSettings) -> None:
        self._categorical = frozenset(settings.categorical)
        self._crosses = [cross.split(":") for cross in settings.cross]

    def flatten(self, fields: dict[str, Any]) -> Features:
        """
        >>> Flattener(EventSettings()).flatten({"user": {"age": 41, "tags": ["new"]}})
        (('user.age',), (41,), (('user.tags', 'new'),))
        """
        if len(fields) > MAX_FEATURES:
            raise _too_many()
        if not self._categorical:
            values = tuple(fields.values())
            try:
                # One call in C shows that all are numbers and that none is too large.
                if math.hypot(*values) <= MAX_VALUE:
                    return tuple(fields), values, ()
            except (TypeError, OverflowError):
                if not self._crosses and set(map(type, values)) == _ONLY_TEXT:
                    return (), (), tuple(fields.items())

        numbers: dict[str, float] = {}
        categories: dict[Category, None] = {}
        self._collect("", fields, numbers, categories, depth=1)
        for cross in self._crosses:
            _add_cross(cross, categories)
        if len(numbers) + len(categories) > MAX_FEATURES:
            raise _too_many()
        return tuple(numbers), tuple(numbers.values()), tuple(categories)

    def _collect(
        self,
        prefix: str,
        fields: dict[str, Any],
        numbers: dict[str, float],
        categories: dict[Category, None],
        depth: int,
    ) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        for key, value in fields.items():
            name = prefix + key
            kind = type(value)
            if kind is str:
                categories[name, value] = None
            elif value is None:
                continue
            elif kind is dict:
                self._collect(name + ".", value, numbers, categories, depth + 1)
            elif kind is list or kind is tuple:
                if self._is_tokens(name, value):
                    tokens = (as_text(item) for item in value if item is not None)
                    categories.update(((name, token), None) for token in tokens)
                else:
                    self._collect(name + ".", by_position(value), numbers, categories, depth + 1)
            elif name in self._categorical:
                categories[name, as_text(value)] = None
            elif not -MAX_VALUE <= value <= MAX_VALUE:
                raise _bad_feature(name, f"is {quote(value)}, outside ±{MAX_VALUE:g}")
            elif name in numbers:
                raise _bad_feature(name, "appears twice once nested names are joined by dots")
            else:
                numbers[name] = value

    def _is_tokens(self, name: str, items: list[Any]) -> bool:
        if len(items) > MAX_FEATURES:
            raise _too_many()
        kinds = set(map(type, items)) - {type(None)}
        if list in kinds or dict in kinds:
            raise _bad_feature(name, "is a list of lists or objects; --ignore drops a field")
        if name in self._categorical or kinds == _ONLY_TEXT:
            return True
        if str in kinds:
            raise _bad_feature(name, "mixes strings and numbers; --categorical reads all as tokens")
        return False


def by_position(items: list[Any]) -> dict[str, Any]:
    return {str(position): item for position, item in enumerate(items)}


def check_depth(value: object, depth: int = 0) -> None:
    if type(value) is dict or type(value) is list:
        if depth > MAX_DEPTH:
            raise too_deep()
        for inner in value.values() if type(value) is dict else value:
            check_depth(inner, depth + 1)


def _add_cross(fields: list[str], categories: dict[Category, None]) -> None:
    choices = [
        [category for category in categories if category[0] == field and len(category) == 2]
        for field in fields
    ]
    if math.prod(map(len, choices)) > MAX_FEATURES:
        raise _too_many()
    for combination in itertools.product(*choices):
        categories[tuple(itertools.chain(*combination))] = None


def too_deep() -> BadEventError:
    return BadEventError(Reason.TOO_DEEP, f"the event is nested more than {MAX_DEPTH} deep")


def _too_many() -> BadEventError:
    return BadEventError(Reason.TOO_MANY_FEATURES, f"the event has over {MAX_FEATURES} features")


def _bad_feature(name: str, fault: str) -> BadEventError:
    return BadEventError(Reason.BAD_FEATURE, f"the feature {quote(name)} {fault}")

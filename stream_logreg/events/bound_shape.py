"""A shape under a model's settings: the type that msgspec decodes, and what each member is for.

Paths and flags are resolved here, once for the shape, and not for each event.
"""

from enum import Enum, auto
from itertools import permutations
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from stream_logreg.config.model import EventSettings
from stream_logreg.events.event import EXACT_WHOLE, MAX_ID_LENGTH, MAX_NAME_LENGTH
from stream_logreg.events.flatten import AS_TEXT, TOP, Place
from stream_logreg.events.record_parser import RecordParser
from stream_logreg.events.shape import MAX_MEMBERS, Shape, ValueKind, count_members, may_be_wrapper

Attributes = tuple[str, ...]  # of attributes, from a decoded record to one of its members

_Number = Annotated[float, Meta(gt=-EXACT_WHOLE, lt=EXACT_WHOLE)] | bool | None
_Scalar = float | int | bool | str | None
_Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int | None
_Insert = Literal["c", "r"] | None  # of Debezium's operations


def _nested(depth: int) -> Any:
    inner = _nested(depth - 1) if depth > 1 else _Scalar
    return _Scalar | list[inner] | dict[str, inner]  # type: ignore[valid-type]


_TYPES: dict[ValueKind, Any] = {
    ValueKind.NULL: None,
    ValueKind.NUMBER: _Number,
    ValueKind.STRING: _Number | Annotated[str, Meta(max_length=MAX_NAME_LENGTH)],
    ValueKind.SCALAR: _Scalar,
    ValueKind.ANY: _nested(4),  # not `Any`, since the limit on depth holds for what is unread too
}


class RecordKind(Enum):
    """The kinds of record for which a shape is learned. No record fits shapes of two kinds."""

    EVENT = auto()
    LABEL_AMONG_EVENTS = auto()
    LABEL_ON_TOPIC = auto()


class UnusableShapeError(Exception):
    """Records of this shape have to be read one at a time."""


class Feature(NamedTuple):
    path: Attributes
    place: Place  # of the object that holds it
    key: str
    flags: frozenset[str]
    kind: ValueKind

    @property
    def name(self) -> str:
        return self.place.prefix + self.key


class BoundShape:
    """`id`, `labels`, `time` and `weight` lead to those members, or are None for one it lacks."""

    def __init__(
        self, shape: Shape | ValueKind, record_kind: RecordKind, parser: RecordParser
    ) -> None:
        """Raises `UnusableShapeError`."""
        if not isinstance(shape, dict) or count_members(shape) > MAX_MEMBERS:
            raise UnusableShapeError
        self.record_kind = record_kind
        self._paths = paths = parser.settings.events
        self._selection = parser.flattener.selection
        self._dotted: set[str] = set()
        is_event, top = record_kind is RecordKind.EVENT, self._top_place(shape)
        self.is_flat = is_event and top is not None

        id_path, time_path, label_paths = parser.paths_on(record_kind is RecordKind.LABEL_ON_TOPIC)
        weight_path = self._weight_path()
        roles: list[tuple[str | None, Any]] = [
            *((path, _Scalar) for path in (*label_paths, time_path, weight_path)),
            (id_path, _Id),
            (parser.operation_path, _Insert),
        ]
        self._roles = {path: role for path, role in roles if path}
        named = [path for path, _ in roles if path] + [paths.features]
        if any(
            _leads_to(one, other) for one, other in permutations(named, 2) if one in self._roles
        ):
            raise UnusableShapeError

        self._found: dict[str | None, Attributes] = {}  # the members that have roles
        self.features: list[Feature] = []
        self.empty: dict[Attributes, Any] = {}  # stands in for an object that is absent
        self.type = self._object(shape, "", (), top)
        self.features.sort(key=lambda each: each.name)
        if is_event and not self.features:
            raise UnusableShapeError
        self.id, self.time, self.weight = map(self._found.get, (id_path, time_path, weight_path))
        self.labels = list(map(self._found.get, label_paths))

    def _top_place(self, shape: Shape) -> Place | None:
        """With no member for them, features stand beside the id. None if they cannot."""
        path = self._paths.features
        if path != EventSettings().features or self.record_kind is RecordKind.LABEL_ON_TOPIC:
            return None
        has_member = shape.get(path, ValueKind.NULL) is not ValueKind.NULL
        return None if has_member and self.record_kind is RecordKind.EVENT else TOP

    def _weight_path(self) -> str | None:
        if self._paths.weight == "none" or self.record_kind is RecordKind.LABEL_ON_TOPIC:
            return None
        is_nested = self.record_kind is RecordKind.EVENT and not self.is_flat
        return self._paths.weight or ("weight" if is_nested else None)

    def _object(self, shape: Shape, prefix: str, path: Attributes, place: Place | None) -> Any:
        """The type of an object. `place` is None if nothing in it is a feature."""
        # msgspec seeks a key from where it found the last, which in a wide object must be near.
        keys = sorted(shape) if len(shape) <= 32 else list(shape)
        names, required = {f"m{at}": key for at, key in enumerate(keys)}, self._proof(shape, prefix)
        fields: list[Any] = []
        for name, key in names.items():
            kind = self._member(shape[key], prefix, key, (*path, name), place)
            fields.append((name, kind) if key == required else (name, kind, None))
        options: dict[str, Any] = {"kw_only": True, "gc": False, "omit_defaults": True}
        struct = msgspec.defstruct(
            "Object", fields, rename=names, forbid_unknown_fields=True, **options
        )
        self.empty[path] = struct(**dict.fromkeys(names))
        return struct

    def _proof(self, shape: Shape, prefix: str) -> str | None:
        """The key that shows the object to be no wrapper, even once its id and labels are gone.
        None if it needs none."""
        if not may_be_wrapper(shape, []):
            return None
        for key in shape:
            is_taken = any(_leads_to(prefix + key, each) for each in self._roles)
            if not (is_taken or may_be_wrapper(shape, [key])):
                return key
        raise UnusableShapeError

    def _member(
        self, shape: Shape | ValueKind, prefix: str, key: str, path: Attributes, place: Place | None
    ) -> Any:
        """The type of an object's member. It is noted if it has a role or is a feature."""
        if (dotted := prefix + key) in self._dotted:  # a key may itself hold dots
            raise UnusableShapeError
        self._dotted.add(dotted)
        if dotted in self._roles:
            self._found[dotted] = path
            return self._roles[dotted]

        if dotted == self._paths.features and self.record_kind is RecordKind.LABEL_AMONG_EVENTS:
            return _TYPES[ValueKind.NULL]

        flags = place and self._selection.flags_of(place.prefix + key, place.flags)
        if isinstance(shape, dict):
            inner = None
            if dotted == self._paths.features and self.record_kind is RecordKind.EVENT:
                inner = TOP
            elif place and flags is not None:
                inner = Place(f"{place.prefix}{key}.", flags, place.depth + 1)
            return self._object(shape, f"{dotted}.", path, inner) | None
        if any(_leads_to(dotted, each) for each in (self._paths.features, *self._roles)):
            return _TYPES[ValueKind.NULL]  # any value here might hold what a path names
        if not place or flags is None:
            return _TYPES[ValueKind.ANY]
        return self._feature(Feature(path, place, key, flags, shape))

    def _feature(self, feature: Feature) -> Any:
        kind, is_kept = feature.kind, self._selection.keeps(feature.flags)
        if is_kept or kind > ValueKind.NUMBER:  # text that is not kept may hold fields that are
            if self.record_kind is not RecordKind.EVENT:
                return _TYPES[ValueKind.NULL]  # with a value here it would be an event
            if not is_kept or len(feature.name) > MAX_NAME_LENGTH:
                kind = ValueKind.ANY
            elif feature.flags & AS_TEXT:
                kind = max(kind, ValueKind.SCALAR)
            self.features.append(feature._replace(kind=kind))
        return _TYPES[kind]


def _leads_to(start: str, path: str) -> bool:
    return f"{path}.".startswith(f"{start}.")

"""A shape under a model's settings: the type that msgspec decodes, and what each member is for.

Paths and flags are resolved here, once for the shape, and not for each event.
"""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from stream_logreg.config.model import EventSettings
from stream_logreg.events.event import EXACT_WHOLE, MAX_ID_LENGTH, MAX_NAME_LENGTH
from stream_logreg.events.flatten import AS_TEXT, TOP, Place
from stream_logreg.events.record_parser import RecordParser
from stream_logreg.events.shape import MAX_MEMBERS, Kind, Shape, count_members, required_keys

Path = tuple[str, ...]  # of attributes, from a decoded record to one of its members

_Number = Annotated[float, Meta(gt=-EXACT_WHOLE, lt=EXACT_WHOLE)] | bool | None
_Scalar = float | int | bool | str | None
_Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int | None
_Insert = Literal["c", "r"] | None  # of Debezium's operations
_TYPES: dict[Kind, Any] = {
    Kind.NULL: None,
    Kind.NUMBER: _Number,
    Kind.STRING: _Number | Annotated[str, Meta(max_length=MAX_NAME_LENGTH)],
    Kind.SCALAR: _Scalar,
    Kind.ANY: Any,
}


def _nested(depth: int) -> Any:
    inner = _nested(depth - 1) if depth > 1 else _Scalar
    return _Scalar | list[inner] | dict[str, inner]  # type: ignore[valid-type]


_Unread = _nested(4)  # not `Any`, since the limit on depth holds there too


class UnusableShapeError(Exception):
    """Records of this shape have to be read one at a time."""


class Feature(NamedTuple):
    path: Path
    place: Place  # of the object that holds it
    key: str
    flags: frozenset[str]
    kind: Kind

    @property
    def name(self) -> str:
        return self.place.prefix + self.key


class Layout:
    def __init__(self, shape: Shape | Kind, parser: RecordParser) -> None:
        """Raises `UnusableShapeError`."""
        if not isinstance(shape, dict) or count_members(shape) > MAX_MEMBERS:
            raise UnusableShapeError
        self._paths = paths = parser.settings.events
        self._selection = parser.flattener.selection
        self._dotted: set[str] = set()
        # With no member for them, an event's features stand beside its id.
        has_member = shape.get(paths.features, Kind.NULL) is not Kind.NULL
        self.is_flat = paths.features == EventSettings().features and not has_member
        is_weighted = paths.weight != "none" and (paths.weight or not self.is_flat)
        self.weight = (paths.weight or "weight") if is_weighted else ""
        roles: list[tuple[str | None, Any]] = [
            *((path, _Scalar) for path in (*paths.label, paths.time, self.weight)),
            (paths.id, _Id),
            (parser.operation_path, _Insert),
        ]
        self._roles = {path: kind for path, kind in roles if path}
        if len(self._roles) < sum(bool(path) for path, _ in roles) or paths.features in self._roles:
            raise UnusableShapeError

        self.found: dict[str, Path] = {}  # the id, labels, time and weight, by their settings
        self.features: list[Feature] = []
        self.empty: dict[Path, Any] = {}  # stands in for an object that is absent
        self.type = self._object(shape, "", (), TOP if self.is_flat else None)
        self.features.sort(key=lambda each: each.name)
        if not self.features:
            raise UnusableShapeError

    def _object(self, shape: Shape, prefix: str, path: Path, place: Place | None) -> Any:
        """`place` is None outside the features."""
        # msgspec seeks a key from where it found the last, which in a wide object must be near.
        keys = sorted(shape) if len(shape) <= 32 else list(shape)
        names, required = {f"m{at}": key for at, key in enumerate(keys)}, required_keys(shape) or []
        fields: list[Any] = []
        for name, key in names.items():
            kind = self._member(shape[key], prefix, key, (*path, name), place)
            fields.append((name, kind) if key in required else (name, kind, None))
        options: dict[str, Any] = {"kw_only": True, "gc": False, "omit_defaults": True}
        struct = msgspec.defstruct(
            "Object", fields, rename=names, forbid_unknown_fields=True, **options
        )
        self.empty[path] = struct(**dict.fromkeys(names))
        return struct

    def _member(
        self, shape: Shape | Kind, prefix: str, key: str, path: Path, place: Place | None
    ) -> Any:
        if (dotted := prefix + key) in self._dotted:  # a key may itself hold dots
            raise UnusableShapeError
        self._dotted.add(dotted)
        if dotted in self._roles:
            self.found[dotted] = path
            return self._roles[dotted]

        flags = place and self._selection.flags_of(place.prefix + key, place.flags)
        if isinstance(shape, dict):
            inner = None
            if dotted == self._paths.features:
                inner = TOP
            elif place and flags is not None:
                inner = Place(f"{place.prefix}{key}.", flags, place.depth + 1)
            return self._object(shape, f"{dotted}.", path, inner) | None
        if any(
            f"{each}.".startswith(f"{dotted}.") for each in (self._paths.features, *self._roles)
        ):
            return None  # any value here might hold what a path names
        if not place or flags is None:
            return _Unread
        if shape is not Kind.ANY and not self._selection.keeps(flags):
            return _TYPES[shape]
        if len(place.prefix + key) > MAX_NAME_LENGTH:
            shape = Kind.ANY
        elif flags & AS_TEXT:
            shape = max(shape, Kind.SCALAR)
        self.features.append(Feature(path, place, key, flags, shape))
        return _TYPES[shape]

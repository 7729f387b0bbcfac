"""A shortcut for the commonest batch, at a third of the parser's cost.

A plain event has flat features under their own member, and at most an id, a 0/1 label and a time
beside them. msgspec checks all of that as it decodes. If any record of a batch is not plain, the
parser reads the batch, so this decides no meaning and gives no error of its own.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, structs

from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.event import (
    EXACT_WHOLE,
    MAX_EVENT_BYTES,
    MAX_FEATURES,
    MAX_ID_LENGTH,
    MAX_KEY_BYTES,
    MAX_NAME_LENGTH,
    Event,
)
from stream_logreg.events.fields import CHANGE_MARKS, read_id, time_as_text
from stream_logreg.events.flatten import pack
from stream_logreg.events.records import Record

# Every event pays for each field that is expected, whether it has it or not.
MAX_EXPECTED_FIELDS = 128

_Short = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
_Value = Annotated[float, Meta(gt=-EXACT_WHOLE, lt=EXACT_WHOLE)] | bool | _Short | None
_LABELS = {None: None, 0: (0.0,), 1: (1.0,)}
_DEFAULTS = EventSettings()
_STRICT: dict[str, Any] = {"forbid_unknown_fields": True, "gc": False}
_pack_as_ordered = msgspec.msgpack.Encoder().encode


def _decoder(features: Any) -> Callable[[bytes], Any]:
    members: list[Any] = [
        ("features", features),
        ("id", Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int | None, None),
        ("label", Literal[0, 1] | bool | None, None),
        ("time", str | float | None, None),
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Plain", members, **_STRICT)).decode


_decode_any = _decoder(Annotated[dict[_Short, _Value], Meta(max_length=MAX_FEATURES)])


def allows_plain(settings: ModelSettings) -> bool:
    own = structs.replace(
        settings.events, max_features=_DEFAULTS.max_features, weight=None, derive=None
    )
    has_weight_path = settings.events.weight not in (None, "none", "weight")
    return own == _DEFAULTS and not has_weight_path and settings.join.label_window is None


def _may_need_care(text: bytes, events: int) -> bool:
    """Whether a string may need another Unicode form, or be JSON itself. One byte is found many
    times faster than two, so each pair is sought only if its rarer byte is there."""
    if not text.isascii() or (text.count(b"{") > 2 * events and b'"{' in text):
        return True
    pairs = ((b"\\", b"\\u"), (b"[", b'"['), (b"(", b'"('))
    return any(byte in text and pair in text for byte, pair in pairs)


def _with_time(plain: Any) -> dict[str, Any]:
    features: dict[str, Any] = msgspec.to_builtins(plain.features)
    if features.get("time") is None:
        features["time"] = time_as_text(plain.time)
    return features


class PlainParser:
    """Features decode twice as fast into a Struct as into a dict, so it keeps one of the fields
    that it has seen. That changes no result: an absent field packs as null, which means absent."""

    def __init__(self, derives: bool) -> None:
        self._derives = derives
        self._fields: set[str] | None = set()  # None once they have proved too many or too odd
        self._decode = _decode_any

    def parse_all(self, records: list[Record]) -> list[Event] | None:
        events = []
        try:
            texts: list[Any] = [record.decoded or record.value for record in records]
            if _may_need_care(b"".join(texts), len(texts)):
                return None
            for record, text in zip(records, texts, strict=True):
                if len(text) > MAX_EVENT_BYTES or len(record.key or b"") > MAX_KEY_BYTES:
                    return None
                try:
                    plain = self._decode(text)
                except msgspec.ValidationError:
                    plain = _decode_any(text)
                if self._derives and plain.time is not None:
                    plain.features = _with_time(plain)
                if type(plain.features) is dict:
                    if not plain.features.keys().isdisjoint(CHANGE_MARKS):
                        return None
                    self._expect(plain.features)
                    features = pack(plain.features)
                else:
                    features = _pack_as_ordered(plain.features)
                event_id = read_id(None, record.key) if plain.id is None else plain.id
                labels = _LABELS[plain.label]
                events.append(Event(record, event_id, features, labels, 1.0, labels is not None))
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
            return None
        return events

    def _expect(self, features: dict[str, Any]) -> None:
        if self._fields is None or self._fields.issuperset(features):
            return
        self._fields.update(features)
        names = {f"field{place}": name for place, name in enumerate(sorted(self._fields))}
        # A Struct's field cannot have a name that JSON would escape.
        if len(names) > MAX_EXPECTED_FIELDS or b"\\" in msgspec.json.encode(names):
            self._fields, self._decode = None, _decode_any
        else:
            fields: list[Any] = [(field, _Value, None) for field in names]
            self._decode = _decoder(msgspec.defstruct("Features", fields, rename=names, **_STRICT))

"""Views: models that read events otherwise each get the features packed in their own way."""

import functools
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import accumulate

from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.event import Event
from stream_logreg.events.fields import time_as_text
from stream_logreg.events.flatten import AS_TEXT, Fields, Place, pack, unpack
from stream_logreg.events.parser import Parser
from stream_logreg.events.record_parser import RecordParser
from stream_logreg.events.records import BadEventError
from stream_logreg.events.selection import FLAGS, Selection, patterns_of
from stream_logreg.events.unflatten import FlagsOf, unflatten

NO_FEATURES = pack({})
_NO_FLAGS: frozenset[str] = frozenset()

View = Hashable


def view_of(settings: ModelSettings) -> View:
    """Equal for models that can share packed features."""
    events = settings.events
    patterns = (frozenset(patterns_of(events, flag)) for flag in FLAGS)
    return settings.derives, () if settings.derives else events.cross, events.missing, *patterns


def add_view(events: list[Event], parser: Parser) -> None:
    """A record that this parser would reject has no features in its view."""
    wanted = [event for event in events if event.features is not None]
    parsed, *_ = parser.parse_all([event.record for event in wanted if event.record])
    features = {id(event.record): event.features for event in parsed}
    for event in wanted:
        event.views += (features.get(id(event.record)) or NO_FEATURES,)


def flags_by_name(settings: EventSettings) -> FlagsOf:
    """For a flat name: the flags on its field and on those that hold it. None if it is dropped."""
    selection = Selection(settings)

    @functools.lru_cache(2**14)
    def flags_of(name: str) -> frozenset[str] | None:
        flags = _flags_along(selection, name.removesuffix("[]"))
        return flags if flags is not None and selection.keeps(flags) else None

    return flags_of


def _flags_along(selection: Selection, name: str) -> frozenset[str] | None:
    flags: frozenset[str] | None = _NO_FLAGS
    for path in accumulate(name.split("."), "{}.{}".format):
        flags = None if flags is None else selection.flags_of(path, flags)
    return flags


def translator(source: ModelSettings, target: ModelSettings) -> Callable[[bytes], bytes]:
    """From one view to another, for events whose records are gone.

    It gives what the target would have made of the record, as far as the source kept that. The
    event has been accepted already, so a field that the target would reject is only left out.
    """
    return _Translator(source, target).translate


class _Translator:
    def __init__(self, source: ModelSettings, target: ModelSettings) -> None:
        self._source, self._target = source, target
        self._source_flags, self._flags = map(flags_by_name, (source.events, target.events))
        ours, theirs = RecordParser(target), RecordParser(source)
        self._flattener = ours.flattener
        self._time_name, self._keeps_time = theirs.time_name, theirs.time_name == ours.time_name
        # A field that has become the label, say, is no feature any more.
        new_roles = set(target.events.paths) - set(source.events.paths)
        self._roles = set(map(target.events.feature_name, new_roles))
        self._place = functools.lru_cache(2**14)(self._place_of)

    def translate(self, features: bytes) -> bytes:
        flat, time = unpack(features), {}
        if type(text := flat.get(self._time_name)) is str and time_as_text(text) == text:
            time = {self._time_name: flat.pop(self._time_name)}
        fields = self._fields(flat)
        if (translated := self._flatten(fields)) is None:
            usable = {k: v for k, v in fields.items() if self._flatten({k: v}) is not None}
            translated = self._flatten(usable) or {}
        return pack(time | translated if self._keeps_time else translated)

    def _fields(self, flat: Fields) -> Fields:
        fields = unflatten(flat, self._source, self._source_flags)
        for name in list(fields):
            before, after = self._source_flags(name) or _NO_FLAGS, self._flags(name) or _NO_FLAGS
            if name.endswith("[]") and name[:-2] in fields:  # the terms of a sum over objects
                if after & {"categorical", "text"}:
                    fields[name[:-2]] = fields.pop(name)
                elif not (self._target.derives and self._flags(name) is not None):
                    del fields[name]
            elif name in self._roles or (
                "text" in before - after and not (self._source.derives or self._target.derives)
            ):  # the words are known, but not the category that they made
                del fields[name]
        return fields

    def _flatten(self, fields: Fields) -> Fields | None:
        """None if the target would reject them."""
        places = ((self._place(name), {name: value}) for name, value in fields.items())
        with suppress(BadEventError):
            return self._flattener.extend({}, ((at, each) for at, each in places if at))
        return None

    def _place_of(self, name: str) -> Place | None:
        """With the flags that the field inherits. None if it is dropped."""
        flags = _flags_along(self._flattener.selection, name.removesuffix("[]"))
        if flags is None:
            return None
        return Place("", flags - AS_TEXT if name.endswith((".#", "[]")) else flags, 1)

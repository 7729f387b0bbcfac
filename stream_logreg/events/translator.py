"""From one view of an event's features to another, for events whose records are gone."""

import functools
from itertools import accumulate, repeat

from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.flattener.flattener import Flattener
from stream_logreg.events.packed import NO_FEATURES, Fields, unpack
from stream_logreg.events.selection import Selection
from stream_logreg.events.times import TimeReader
from stream_logreg.events.unflatten import FlagsOf, unflatten

_NO_FLAGS: frozenset[str] = frozenset()
_AS_TEXT = frozenset(["text", "numeric", "categorical"])
_RUN_EVENTS = 500
_as_minute = TimeReader().minute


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


class _FlatSelection(Selection):
    """For names that are flat already, and so have no parent to inherit flags from."""

    def __init__(self, settings: EventSettings) -> None:
        super().__init__(settings)
        self._nested = Selection(settings)

    def flags_of(self, name: str, inherited: frozenset[str]) -> frozenset[str] | None:
        if (flags := _flags_along(self._nested, name.removesuffix("[]"))) is None:
            return None
        own = flags - _AS_TEXT if name.endswith((".#", "[]")) else flags
        return super().flags_of(name, inherited | own)


class Translator:
    """It gives what the target would have made of the record, as far as the source kept that. The
    event has been accepted already, so a field that the target would reject is only left out."""

    def __init__(self, source: ModelSettings, target: ModelSettings) -> None:
        self._source, self._target = source, target
        self._source_flags, self._flags = map(flags_by_name, (source.events, target.events))
        self._flattener = Flattener(target, _FlatSelection(target.events))
        self._time_name = Flattener(source).time_name
        # A field that has become the label, say, is no feature any more.
        new_roles = set(target.paths) - set(source.paths)
        self._roles = set(map(target.events.feature_name, new_roles))

    def translate(self, features: list[bytes]) -> list[bytes]:
        starts = range(0, len(features), _RUN_EVENTS)
        return [each for at in starts for each in self._run(features[at : at + _RUN_EVENTS])]

    def _run(self, features: list[bytes]) -> list[bytes]:
        flats = list(map(unpack, features))
        times, flattener = list(map(self._take_time, flats)), self._flattener
        fields = list(map(self._fields, flats))
        translated, _, faults = flattener.flatten(fields, times)
        for row in faults:
            names = list(fields[row])
            refused = flattener.flatten([{n: fields[row][n]} for n in names], repeat(None)).faults
            usable = {name: fields[row][name] for at, name in enumerate(names) if at not in refused}
            [packed] = flattener.flatten([usable], [times[row]]).features
            translated[row] = packed or NO_FEATURES
        return translated

    def _take_time(self, flat: Fields) -> str | None:
        """Takes the event's own time out, and returns it if the target reads the same one."""
        name = self._time_name or ""
        if not (name and type(text := flat.get(name)) is str and _as_minute(text) == text):
            return None
        del flat[name]
        return text if name == self._flattener.time_name else None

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

"""Views: models that read events otherwise each get the features packed in their own way."""

import functools
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import accumulate

from msgspec import structs

from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.event import Event
from stream_logreg.events.flatten import CROSS_MARK, Flattener, pack, unpack
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import BadEventError
from stream_logreg.events.selection import FLAGS, Selection, patterns_of
from stream_logreg.events.words import TEXT_MARK

NO_FEATURES = pack({})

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


def flags_by_name(settings: EventSettings) -> Callable[[str], frozenset[str] | None]:
    """For a flat name: the flags on its field and on those that hold it. None if it is dropped."""
    selection = Selection(settings)

    @functools.lru_cache(2**14)
    def flags_of(name: str) -> frozenset[str] | None:
        flags: frozenset[str] = frozenset()
        for path in accumulate(name.removesuffix("[]").split("."), "{}.{}".format):
            if (found := selection.flags_of(path, flags)) is None:
                return None
            flags = found
        return flags if selection.keeps(flags) else None

    return flags_of


def translator(source: ModelSettings, target: ModelSettings) -> Callable[[bytes], bytes]:
    """From one view to another, as far as the first allows, for events whose records are gone."""
    flags_of = flags_by_name(target.events)
    flatten = Flattener(structs.replace(target.events, ignore=(), only=()), target.derives).flatten
    time = source.events.feature_name(source.events.time)
    only_derived = time if source.derives and not target.derives else None

    def translate(features: bytes) -> bytes:
        fields = {
            name: value.removeprefix(TEXT_MARK) if type(value) is str else value
            for name, value in unpack(features).items()
            if CROSS_MARK not in name and name != only_derived and flags_of(name) is not None
        }
        with suppress(BadEventError):  # it goes on as it was read, without crosses
            fields = flatten(fields)
        return pack(fields)

    return translate

"""Taking one value of a field out of a pipeline: its features, history and waiting events."""

import copy
import math
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_logreg.arrays import Mask
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.event import CARRIED
from stream_logreg.events.packed import Fields, unpack
from stream_logreg.events.paths import leaves_of
from stream_logreg.events.sought import Sought
from stream_logreg.events.translator import flags_by_name
from stream_logreg.features.derived.text import read_number
from stream_logreg.features.names import END
from stream_logreg.features.vocabulary import WORD_KINDS, Name
from stream_logreg.join.saved import Entries, SavedJoin
from stream_logreg.model.frequencies import Shapes, frequencies_of
from stream_logreg.model.model import Model
from stream_logreg.pipeline import Pipeline

# A word of the value is its own if it is at most so many times as common as the value can be.
_MOST_USES = 2.5


class Forgotten(NamedTuple):
    pipeline: Pipeline
    counts: Counter[str]  # of what was removed, over all models
    remaining: list[str]  # the fields that still have it: others, or inside their values or names


def without_value(live: Pipeline, field: str, text: str) -> Forgotten:
    """`live` is left as it is. See `Sought` for the patterns."""
    new, counts = copy.copy(live), Counter[str]()
    value = Sought(live.settings.events.feature_name(field), text, _number_in)
    if live.join:
        saved = live.join.save()
        kept = _without_events(saved, list(live.views.values()), value)
        counts["waiting events"] = len(saved.waiting) - len(kept.waiting)
        counts["early labels"] = len(saved.early) - len(kept.early)
        counts["ids of learned events"] = len(saved.settled) - len(kept.settled)
        new.join = new.new_join(kept)
    new.challengers = {name: copy.copy(each) for name, each in live.challengers.items()}
    members: list[Any] = [new, *new.challengers.values()]
    for each in members:
        each.model = Model.restore(each.model.save(), each.settings.events)
        counts["features"] += _drop_features(each.model, each.settings, value)
    # Last, since a history is keyed by exact spellings, which the searches above have collected.
    for entities in filter(None, (each.entities for each in new.every_model)):
        counts["histories"] += entities.forget(value.is_field, value.spellings)
    return Forgotten(new, counts, sorted(value.remaining))


def _number_in(text: str) -> float:
    spelled = np.frombuffer(bytearray(text.encode()), np.uint8)
    return read_number(spelled, 0, len(spelled)) if text else math.nan


def _test_if_text(settings: ModelSettings) -> Callable[[str], bool]:
    flags_of = flags_by_name(settings.events)
    return lambda field: "text" in (flags_of(field) or ())


def _drop_features(model: Model, settings: ModelSettings, value: Sought) -> int:
    """Returns how many there were."""
    vocabulary, is_text = model.vocabulary, _test_if_text(settings)
    near = value.may_be_in(vocabulary.save().split(bytes([END]))[:-1], any_word=True)
    names = {slot: vocabulary.name(slot) for slot in near}
    plain = {name: slot for slot, name in names.items() if isinstance(name, Name)}
    words = {name for name in plain if name.kind in WORD_KINDS or is_text(str(name.field))}

    def is_whole(name: Name) -> bool:
        own = int(name.value or 0) / 100 if name.kind == "decimal" else name.value
        is_value = name.kind in ("category", "decimal", "size") and isinstance(name.field, str)
        return (
            is_value and name not in words and value.search({str(name.field): own or ""}, is_text)
        )

    members = {each for name in names.values() for each in name.members}
    gone = set(filter(is_whole, members))
    gone |= _own_words(model, {name: plain[name] for name in words | (gone & plain.keys())}, value)
    kept = np.ones(len(vocabulary), bool)
    kept[[slot for slot, name in names.items() if not gone.isdisjoint(name.members)]] = False
    if model.deriver and value.number is not None:
        slots = model.deriver.number_slots()
        is_own = [value.is_field(str(vocabulary.name(slot).field)) for slot in slots]
        kept[model.deriver.forget_number(slots[np.array(is_own, bool)], value.number)] = False
    if not kept.all():
        model.retain(kept)
    return int((~kept).sum())


def _own_words(model: Model, slots: dict[Name, int], value: Sought) -> set[Name]:
    """Of these words, pairs and whole values: the words that few other values have, and each pair
    with one of those. The domain of an address is not its owner's to take away."""
    parts = {*value.words, *map(" ".join, pairwise(value.words))}
    frequencies = frequencies_of(model, Shapes.of(model.vocabulary)) if slots else np.zeros(0)
    found: set[Name] = set()
    for field in {str(name.field) for name in slots}:
        own = {name: frequencies[slot] for name, slot in slots.items() if name.field == field}
        if not {*value.words} <= {name.value for name in own}:
            continue  # it was never read here as words
        if not value.is_field(field):
            value.remaining.add(field)
            continue
        is_whole = [name.kind == "category" and name.value in value.spellings for name in own]
        signs = {
            n: uses
            for (n, uses), whole in zip(own.items(), is_whole, strict=True)
            if whole or n.value in parts
        }
        rare = {n.value for n, uses in signs.items() if uses <= _MOST_USES * min(signs.values())}
        found |= {n for n in own if not rare.isdisjoint([n.value, *(n.value or "").split()])}
    return found


def _without_events(join: SavedJoin, views: list[ModelSettings], value: Sought) -> SavedJoin:
    """If the field is the id, any label that waits under it goes too."""
    waiting, events = join.waiting, views[0].events
    has_value = np.zeros(len(waiting), bool)
    columns = [(waiting.features[:, view], own, unpack) for view, own in enumerate(views)]
    for column, settings, read in [*columns, (waiting.notes[:, CARRIED], views[0], _flat_carried)]:
        is_text = _test_if_text(settings)
        for row in value.may_be_in(column.tolist()):
            flat = {events.feature_name(name): each for name, each in read(column[row]).items()}
            has_value[row] |= value.search(flat, is_text)

    def are_kept(entries: Entries) -> Mask:
        kept, texts = np.ones(len(entries), bool), entries.id_texts
        for row in value.may_be_in([each.encode() for each in texts]):
            kept[row] = not value.search(
                {events.feature_name(events.id): texts[row]}, lambda _: False
            )
        return kept

    others = (each.take(are_kept(each)) for each in (join.early, join.settled))
    return SavedJoin(join.state, waiting.take(~has_value & are_kept(waiting)), *others)


def _flat_carried(text: bytes) -> Fields:
    flat: Fields = {}
    for path, leaf in leaves_of(msgspec.json.decode(text)):
        flat.setdefault(path, []).append(leaf)
    return flat

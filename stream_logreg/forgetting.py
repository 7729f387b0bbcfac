"""Taking one value of a field out of a pipeline: its features, history and waiting events."""

import copy
import re
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_logreg.arrays import Mask, Objects
from stream_logreg.config.loading import suggest
from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import SettingError
from stream_logreg.events.event import CARRIED, EXACT_WHOLE
from stream_logreg.events.fields import as_text, id_texts, quote
from stream_logreg.events.flattener.answers import shortened
from stream_logreg.events.flattener.flattener import Flattener
from stream_logreg.events.packed import CROSS_MARK, NO_FEATURES, Fields, pack, unpack
from stream_logreg.events.paths import leaves_of
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.selection import canonical, matcher
from stream_logreg.events.translator import flags_by_name
from stream_logreg.events.words import MAX_WORD_LENGTH, TEXT_MARK, words_of
from stream_logreg.features.names import END
from stream_logreg.features.vocabulary import WORD_KINDS, Name
from stream_logreg.join.saved import Entries, SavedJoin
from stream_logreg.model.model import Model
from stream_logreg.pipeline import Pipeline


class Forgotten(NamedTuple):
    pipeline: Pipeline
    counts: Counter[str]  # of what was removed, over all models
    other_fields: list[str]  # that have the same value, and keep it


class _Value:
    """A value in each spelling that a model or a waiting event can have it in."""

    def __init__(self, field: str, text: str, settings: ModelSettings) -> None:
        self.is_field, text = matcher(settings.events.feature_name(field)), canonical(text).strip()
        [read] = Flattener(ModelSettings()).flatten([{"x": text}], [None]).features
        own = unpack(read or NO_FEATURES).get("x")
        # A code such as 007 is not the number 7.
        is_number = type(own) is float or re.fullmatch(r"-?(0|[1-9]\d{0,15})(\.\d+)?", text)
        number = float(own if type(own) is float else text) if is_number else EXACT_WHOLE
        self.number = number if abs(number) < EXACT_WHOLE else None
        spellings = (text, shortened(text), own if type(own) is str else self.number)
        self.texts = {as_text(each) for each in spellings if each is not None}
        self.words = words_of(text)
        self._parts = {*self.words, *map(" ".join, pairwise(self.words))}
        self._needles = [each.encode() for each in self.texts]
        self._needles += [encode_json(text)[1:-1], *[pack(self.number)] * (self.number is not None)]
        self._flags_of = flags_by_name(settings.events)

    def fields_in_name(self, name: Name) -> list[str]:
        """Those of a feature's fields that have it."""
        if isinstance(name.field, int) or name.value is None:
            return []
        if name.kind in WORD_KINDS or self._is_split(name.field):
            is_in_pair = len(self.words) == 1 and self.words[0] in name.value.split()
            return [name.field] * (name.value in self._parts or is_in_pair)
        if name.kind == "decimal":
            return [name.field] * (int(name.value) / 100 == self.number)
        return self.fields_in({name.field: name.value}) if name.kind == "category" else []

    def fields_in(self, flat: Fields) -> list[str]:
        """Those of an event's fields that have it."""
        found = []
        for name, value in flat.items():
            tokens = value if type(value) is list else [value]
            if CROSS_MARK in name:
                members = (
                    zip(name.split(CROSS_MARK), as_text(t).split(CROSS_MARK), strict=False)
                    for t in tokens
                )
                found += [field for each in members for field, own in each if own in self.texts]
            elif any(
                as_text(each).strip() in self.texts for each in tokens
            ) or self._is_among_words(name, tokens):
                found.append(name.removesuffix("[]"))
        return found

    def _is_split(self, field: str) -> bool:
        return "text" in (self._flags_of(field) or ())

    def _is_among_words(self, field: str, tokens: list[Any]) -> bool:
        """In a text, as a phone number may stand in a note."""
        text = " ".join(map(as_text, tokens))
        if self._is_split(field) and not text.startswith(TEXT_MARK):  # their order is lost
            return bool(self.words) and {*self.words} <= {*tokens}
        is_text = " " in text or text.startswith(TEXT_MARK)
        return (
            is_text
            and type(tokens[0]) is str
            and f" {' '.join(self.words)} " in f" {' '.join(words_of(text))} "
        )

    def may_be_in(self, texts: list[bytes | None], any_word: bool = False) -> list[int]:
        """The places of those that need a closer look. Most are passed over without decoding."""
        words = self.words if any_word else sorted(self.words, key=len)[-1:]
        needles = [*self._needles, *(each[:MAX_WORD_LENGTH].encode() for each in words)]
        if self.number is not None:
            needles.append(b"%d" % round(self.number * 100))
        search = re.compile(b"|".join(map(re.escape, needles)), re.IGNORECASE).search
        return [at for at, text in enumerate(texts) if text and search(text)]


def without_value(live: Pipeline, field: str, text: str) -> Forgotten:
    """`live` is left as it is. `field` may be a pattern. Raises `SettingError` if nothing is found
    and no model knows of such a field."""
    new, counts, seen = copy.copy(live), Counter[str](), set[str]()
    new.challengers = {name: copy.copy(each) for name, each in live.challengers.items()}
    members: list[Any] = [new, *new.challengers.values()]
    for each in members:
        each.model = Model.restore(each.model.save(), each.settings.events)
        counts += _from_model(each.model, _Value(field, text, each.settings), seen)
    if live.join:
        saved = live.join.save()
        kept = _without_events(saved, list(live.views.values()), field, text, seen)
        counts["waiting events"] = len(saved.waiting) - len(kept.waiting)
        new.join = new.new_join(kept)
    is_field = _Value(field, text, live.settings).is_field
    if not any(map(is_field, seen)):
        _require_field(live, field)
    return Forgotten(new, counts, sorted(each for each in seen if not is_field(each)))


def _from_model(model: Model, value: _Value, seen: set[str]) -> Counter[str]:
    """Adds to `seen` every field that has the value."""
    names, counts = model.vocabulary.save().split(bytes([END]))[:-1], Counter[str]()
    kept = np.ones(len(names), bool)
    for slot in value.may_be_in(list(names), any_word=True):
        for member in model.vocabulary.name(slot).members:
            fields = value.fields_in_name(member)
            kept[slot] &= not any(map(value.is_field, fields))
            seen.update(
                each for each in fields if member.kind == "category" or value.is_field(each)
            )
    if model.deriver and value.number is not None:
        slots = model.deriver.number_slots()
        is_own = [bool(value.is_field(str(model.vocabulary.name(slot).field))) for slot in slots]
        kept[model.deriver.forget_number(slots[np.array(is_own, bool)], value.number)] = False
    if (count := int((~kept).sum())) > 0:
        model.retain(kept)
        counts["features"] = count
    if model.entities:
        counts["histories"] = model.entities.forget(value.is_field, value.texts)
    return counts


def _without_events(
    join: SavedJoin, views: list[ModelSettings], field: str, text: str, seen: set[str]
) -> SavedJoin:
    """An event's id goes too, and with it any label that waits for that."""
    waiting, events = join.waiting, views[0].events
    has_value = np.zeros(len(waiting), bool)
    columns = [(waiting.features[:, view], own, unpack) for view, own in enumerate(views)]
    for column, settings, read in [*columns, (waiting.notes[:, CARRIED], views[0], _flat_carried)]:
        value = _Value(field, text, settings)
        for row in value.may_be_in(column.tolist()):
            fields = list(map(events.feature_name, value.fields_in(read(column[row]))))
            has_value[row] |= any(map(value.is_field, fields))
            seen.update(fields)

    def are_kept(ids: Objects) -> Mask:
        if not matcher(field)(events.id):
            return np.ones(len(ids), bool)
        return np.asarray(np.array(id_texts(ids.tolist()), object) != id_texts([text])[0])

    others: list[Entries] = [each.take(are_kept(each.ids)) for each in (join.early, join.settled)]
    return SavedJoin(join.state, waiting.take(~has_value & are_kept(waiting.ids)), *others)


def _flat_carried(text: bytes) -> Fields:
    flat: Fields = {}
    for path, leaf in leaves_of(msgspec.json.decode(text)):
        flat.setdefault(path, []).append(leaf)
    return flat


def _require_field(live: Pipeline, field: str) -> None:
    """So that a slip does not cost the log's history. A field that is left out may be in that."""
    events = live.settings.events
    known = {events.id, *(name for each in live.every_model for name in each.vocabulary.fields())}
    if live.join and live.pending:
        last = live.join.entries().take(slice(-1000, None))
        known.update(name for each in last.features.ravel() for name in unpack(each))
        known.update(
            name for each in last.notes[:, CARRIED] if each for name in _flat_carried(each)
        )
    name = events.feature_name(field)
    if flags_by_name(events)(name) is not None and not any(
        map(matcher(name), map(events.feature_name, known))
    ):
        raise SettingError(f"no model has a field {quote(field)}{suggest(name, known)}")

"""A model that takes a live one's place takes over the events that wait for labels, too."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec import structs

from stream_logreg.arrays import StoredArray
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.flatten import CROSS_MARK, Flattener, pack, unpack
from stream_logreg.events.records import BadEventError
from stream_logreg.events.selection import matcher, patterns_of
from stream_logreg.join.state import SavedJoin
from stream_logreg.join.waiting import Pending
from stream_logreg.pipeline import Pipeline


class Inheritance(NamedTuple):
    pipeline: Pipeline
    lost_events: int = 0  # that waited, and that it has no use for
    forgotten_labels: int = 0
    unlearned_events: int = 0  # that wait on, but would all pass for negatives


def inherit(model: Pipeline, live: Pipeline, is_earlier: bool = False) -> Inheritance:
    """`model` with the events that wait in `live`, if it has a join and the same labels.

    If it `is_earlier`, a past state of `live`, they have only the labels that they had then.
    """
    saved, present = model.save(), live.save()
    ours, theirs = saved.event_settings, present.event_settings
    if not (saved.join and present.join and ours.label == theirs.label):
        return Inheritance(model, lost_events=live.pending)
    join, forgotten, unlearned = present.join, 0, 0
    window_ms, former_ms = (each.join.window_ms if each.join else 0 for each in (model, live))
    if is_earlier or ours.positive != theirs.positive:
        join, forgotten = _with_labels_of(saved.join, join)
        then_ms, now_ms = (each.state.clock.events.now_ms for each in (saved.join, join))
        is_whole_window = not is_earlier or 0 < then_ms < now_ms - window_ms
        if is_whole_window and saved.join_settings.missing_label == "negative":
            weightless = [structs.replace(each, weight=0.0) for each in join.waiting]
            join, unlearned = structs.replace(join, waiting=weightless), len(weightless)
    if change_ms := window_ms - former_ms:
        tables = (
            [structs.replace(each, deadline_ms=each.deadline_ms + change_ms) for each in table]
            for table in (join.waiting, join.early, join.settled)
        )
        join = SavedJoin(join.state, *tables)
    if ours != theirs or model.settings.derives != live.settings.derives:
        join = structs.replace(join, waiting=_read_again(join.waiting, model.settings))
    saved.join = join

    [published, *_] = present.models.values()
    for heir in saved.models.values():
        heir.waiting = published.waiting
        if heir.rule.lanes != published.rule.lanes:  # as if each lane had said what was published
            logits = published.waiting["logits"].view()[..., np.newaxis]
            each = StoredArray.of(logits.repeat(len(heir.rule.lanes), axis=-1))
            heir.waiting = published.waiting | {"lane_logits": each}
    return Inheritance(Pipeline.restore(saved), 0, forgotten, unlearned)


def _with_labels_of(past: SavedJoin, present: SavedJoin) -> tuple[SavedJoin, int]:
    """The present join with the past one's labels, and how many of its own that leaves out."""
    of_events = {(each.id, each.time_ms): each for each in past.waiting}
    early, waiting, forgotten = {each.id: each for each in past.early}, [], 0
    for event in present.waiting:
        label, then = early.pop(event.id, None), of_events.get((event.id, event.time_ms))
        labels = then.labels if then else label.labels if label else None
        forgotten += event.labels is not None and labels is None
        waiting.append(structs.replace(event, labels=labels, weight=(then or event).weight))
    forgotten += sum(each.id not in early for each in present.early)
    now_ms, done = present.state.clock.events.now_ms, {each.id for each in present.settled}
    kept = [each for each in early.values() if each.deadline_ms > now_ms and each.id not in done]
    return structs.replace(present, waiting=waiting, early=kept), forgotten


def _read_again(waiting: list[Pending], settings: ModelSettings) -> list[Pending]:
    """Under other settings, as far as what was kept of each event allows."""
    ignored = [matcher(f"{each}.*") for each in patterns_of(settings.events, "ignore")]
    flatten, read = Flattener(settings.events, settings.derives).flatten, []
    for event in waiting:
        fields = {
            name: value
            for name, value in unpack(event.features).items()
            if CROSS_MARK not in name and not any(holds(name) for holds in ignored)
        }
        with suppress(BadEventError):  # it goes on as it was read, without crosses
            fields = flatten(fields)
        read.append(structs.replace(event, features=pack(fields)))
    return read

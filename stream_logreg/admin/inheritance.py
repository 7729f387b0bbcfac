"""A model that takes a live one's place takes over the events that wait for labels, too."""

import copy
from typing import NamedTuple

from msgspec import structs

from stream_logreg.handover import hand_over
from stream_logreg.join.join import LabelJoin
from stream_logreg.join.state import SavedJoin
from stream_logreg.model.warm_start import copy_forecasts
from stream_logreg.pipeline import Pipeline


class Inheritance(NamedTuple):
    pipeline: Pipeline
    lost_events: int = 0  # that waited, and that it has no use for
    forgotten_labels: int = 0
    unlearned_events: int = 0  # that wait on, but would all pass for negatives
    notes: tuple[str, ...] = ()  # anything else that the operator should know


def inherit(model: Pipeline, live: Pipeline, is_earlier: bool = False) -> Inheritance:
    """`model` with the events that wait in `live`, if it has a join and the same labels.

    If it `is_earlier`, a past state of `live`, they have only the labels that they had then.
    """
    ours, theirs = model.settings.events, live.settings.events
    is_renamed = is_earlier and len(ours.label) == len(theirs.label)
    if not (model.join and live.join and (ours.label == theirs.label or is_renamed)):
        return Inheritance(model, lost_events=live.pending)
    past, join, forgotten, unlearned = model.join.save(), live.join.save(), 0, 0
    if is_earlier or ours.positive != theirs.positive:
        join, forgotten = _with_labels_of(past, join)
        then_ms, now_ms = (each.state.clock.events.now_ms for each in (past, join))
        is_whole_window = not is_earlier or 0 < then_ms < now_ms - model.join.window_ms
        if is_whole_window and model.settings.join.missing_label == "negative":
            weightless = [structs.replace(each, weight=0.0) for each in join.waiting]
            join, unlearned = structs.replace(join, waiting=weightless), len(weightless)

    heir = copy.copy(model)
    heir.join = LabelJoin.of(model.settings)
    hand_over(join, live, heir)
    for each in heir.every_model:
        copy_forecasts(each, live.model)
    for challenger in heir.challengers.values():
        challenger.unjudged = set(heir.tickets)
    return Inheritance(heir, 0, forgotten, unlearned)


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

"""A model that takes a live one's place takes over the events that wait for labels, too."""

import copy
from typing import NamedTuple

from msgspec import structs

from stream_logreg.handover import hand_over, notes_on_gap
from stream_logreg.join.join import LabelJoin
from stream_logreg.join.state import JoinState, SavedJoin
from stream_logreg.model.warm_start import copy_forecasts
from stream_logreg.pipeline import Pipeline


class Inheritance(NamedTuple):
    pipeline: Pipeline
    lost_events: int = 0  # that waited, and that it has no use for
    forgotten_labels: int = 0
    notes: tuple[str, ...] = ()  # anything else that the operator should know


def inherit(model: Pipeline, live: Pipeline, is_earlier: bool = False) -> Inheritance:
    """`model` with the events that wait in `live`, if it has a join and the same labels.

    If it `is_earlier`, a past state of `live`, they have only the labels that they had then, and
    the time since is a gap. If it takes over nothing it keeps its own, and is returned as it is.
    """
    ours, theirs = model.settings.events, live.settings.events
    is_renamed = is_earlier and len(ours.label) == len(theirs.label)
    has_same_labels = ours.label == theirs.label or is_renamed
    if not (model.join and live.join and live.join.state.arrivals and has_same_labels):
        return Inheritance(model, lost_events=live.pending)
    past, join, forgotten = model.join.save(), live.join.save(), 0
    if is_earlier or ours.positive != theirs.positive:
        join, forgotten = _with_labels_of(past, join)
        past_state = past.state if is_earlier else JoinState()
        join.state = _without_labels_since(past_state, join.state, forgotten)

    heir = copy.copy(model)
    heir.join = LabelJoin.of(model.settings)
    hand_over(join, live, heir)
    for each in heir.every_model:
        copy_forecasts(each, live.model)
    for challenger in heir.challengers.values():
        challenger.unjudged = set(heir.tickets)
    notes = notes_on_gap(model if is_earlier else live, heir)
    if is_earlier and notes:
        notes.append("With --rewind, a rollback reads the labels again and loses none.")
    if model.pending and not is_earlier:
        notes.append(
            f"The live model's waiting events take the place of the file's {model.pending:,}."
        )
    return Inheritance(heir, 0, forgotten, tuple(notes))


def _without_labels_since(past: JoinState, present: JoinState, forgotten: int) -> JoinState:
    """The present state, in which the time since the past one is a gap if it had any label."""
    state = copy.deepcopy(present)
    state.positives.withheld = {}  # their labels may be gone
    if past.clock != state.clock:
        if forgotten:
            state.note_gap(state.clock.furthest_ms)
    else:  # so that undoing a rollback at once also takes back its gap
        state.gap_arrivals, state.gap_end_ms = past.gap_arrivals, past.gap_end_ms
        state.labels_lost_until_ms = past.labels_lost_until_ms
    return state


def _with_labels_of(past: SavedJoin, present: SavedJoin) -> tuple[SavedJoin, int]:
    """The present join with the past one's labels, and how many of its own that leaves out."""
    of_events = {(each.id, each.time_ms): each for each in past.waiting}
    early, waiting, forgotten = {each.id: each for each in past.early}, [], 0
    for event in present.waiting:
        label, then = early.pop(event.id, None), of_events.get((event.id, event.time_ms))
        labels = then.labels if then else label.labels if label else None
        forgotten += event.labels is not None and labels is None
        waiting.append(structs.replace(event, labels=labels))
    forgotten += sum(each.id not in early for each in present.early)
    now_ms, done = present.state.clock.events.now_ms, {each.id for each in present.settled}
    kept = [each for each in early.values() if each.deadline_ms > now_ms and each.id not in done]
    return structs.replace(present, waiting=waiting, early=kept), forgotten

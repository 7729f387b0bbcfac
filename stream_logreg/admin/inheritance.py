"""A model that takes a live one's place takes over the events that wait for labels, too."""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_logreg.handover import carry_progress, hand_over, notes_on_gap
from stream_logreg.join import clocks
from stream_logreg.join.saved import SavedJoin
from stream_logreg.join.state import EVENTS, JoinState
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
    if not (model.join and live.join and live.join.state.watch[0].arrivals and has_same_labels):
        return Inheritance(model, lost_events=live.pending)
    past, join, forgotten = model.join.save(), live.join.save(), 0
    if is_earlier or ours.positive != theirs.positive:
        join, forgotten = _with_labels_of(past, join)
        past_state = past.state if is_earlier else JoinState.new(len(ours.label))
        _note_lost_labels(past_state, join, forgotten)

    heir = copy.copy(model)
    heir.join, heir.recorded = model.new_join(), live.recorded
    hand_over(join, live, heir)
    for each in heir.every_model:
        carry_progress(each, model, heir)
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


def _note_lost_labels(past: JoinState, present: SavedJoin, forgotten: int) -> None:
    """The time since the past state is a gap, if it had any label."""
    present.waiting.withheld[:] = 0  # their labels may be gone
    own, then = present.state.watch[0], past.watch[0]
    is_same_time = own.last_label_ms == then.last_label_ms and all(
        np.array_equal(getattr(past, part), getattr(present.state, part))
        for part in ("clocks", "topics", "partitions")
    )
    if is_same_time:  # so that undoing a rollback at once also takes back its gap
        own.gap_arrivals, own.gap_end_ms = then.gap_arrivals, then.gap_end_ms
        own.labels_lost_until_ms = then.labels_lost_until_ms
    elif forgotten:
        present.note_gap(clocks.furthest_ms(present.state))


def _with_labels_of(past: SavedJoin, present: SavedJoin) -> tuple[SavedJoin, int]:
    """The present join with the past one's labels, and how many of its own that leaves out."""
    then = {event: row for row, event in enumerate(past.waiting.identities)}
    early = {label_id: row for row, label_id in enumerate(past.early.id_texts)}
    labels = np.full_like(present.waiting.labels, np.nan)
    for row, event in enumerate(present.waiting.identities):
        early_row = early.pop(event[0], None)
        if event in then:
            labels[row] = past.waiting.labels[then[event]]
        elif early_row is not None:
            labels[row] = past.early.labels[early_row]
    was_labelled, is_labelled = (
        (each >= 0).any(axis=1) for each in (present.waiting.labels, labels)
    )
    forgotten = int((was_labelled & ~is_labelled).sum())
    forgotten += sum(each not in early for each in present.early.id_texts)

    done = set(present.settled.id_texts)
    kept = past.early.take(np.array([row for text, row in early.items() if text not in done], int))
    kept = kept.take(kept.deadline_ms > present.state.clocks[EVENTS].now_ms)
    return present._replace(waiting=replace(present.waiting, labels=labels), early=kept), forgotten

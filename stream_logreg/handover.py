"""Handing the events that wait for labels from one pipeline to the one that takes its place."""

import numpy as np

from stream_logreg.arrays import Objects, objects
from stream_logreg.events.translator import Translator
from stream_logreg.join import clocks, delays
from stream_logreg.join.pool import AGELESS
from stream_logreg.join.saved import SavedJoin
from stream_logreg.join.state import EVENTS
from stream_logreg.model.model import Model
from stream_logreg.pipeline import Pipeline


def hand_over(join: SavedJoin, live: Pipeline, new: Pipeline) -> None:
    """Give `new` this state of the join of `live`, which it changes."""
    assert live.join
    assert new.join
    before, after = live.settings.join, new.settings.join
    change_ms = new.join.window_ms - live.join.window_ms
    for entries in (join.waiting, join.early, join.settled):
        entries.deadline_ms[:] += change_ms
    if change_ms:
        for own in join.state.delays:
            delays.doubt(own)
    # Labels that were too late for a shorter window were not kept.
    late_ms = clocks.furthest_ms(join.state) - live.join.window_ms - 1
    if change_ms > 0 and (join.waiting.time_ms <= late_ms).any():
        join.note_gap(late_ms)
    if after.missing_label != before.missing_label:
        # Under `drop` those that were labelled have left, so the rest are no fair sample.
        if after.missing_label == "negative" and len(join.settled):
            join.watch_from_now()
        join.forget_runs()
        join.waiting.age[:] = AGELESS
    if after.labels_topic != before.labels_topic:
        join.expect_other_labels(clocks.now_ms(join.state, bool(before.labels_topic)))
    new.join.restore(join.with_features(_in_views_of(new, live, join.waiting.features)))


def _in_views_of(new: Pipeline, live: Pipeline, features: Objects) -> Objects:
    former = dict(zip(live.views, features.T, strict=True))
    for view, settings in new.views.items():
        if view not in former:
            former[view] = objects(
                Translator(live.settings, settings).translate(features[:, 0].tolist())
            )
    return np.column_stack([former[view] for view in new.views])


def carry_progress(model: Model, former: Pipeline, present: Pipeline) -> None:
    """`model` learned beside the join of `former`, and now takes on the events that wait in
    `present`. Of those that waited in both, it is not taught again what it has learned."""
    then, now = _tickets_by_event(former), _tickets_by_event(present)
    pairs = [(ticket, now[event]) for event, ticket in then.items() if event in now]
    old, new = np.array(pairs, np.int64).reshape(-1, 2).T
    model.reserve(0, int(np.append(old, new).max(initial=-1)) + 1)
    model.progress = model.progress.moved(old, new)


def _tickets_by_event(pipeline: Pipeline) -> dict[tuple[str, int], int]:
    if not pipeline.join:
        return {}
    waiting = pipeline.join.entries()
    return dict(zip(waiting.identities, waiting.ticket.tolist(), strict=True))


def notes_on_waiting_events(live: Pipeline, new: Pipeline) -> list[str]:
    """For the operator: what a change of settings does to them."""
    if lost := live.pending - new.pending:
        return [f"{lost:,} waiting events are dropped, since there is no --label-window."]
    notes = []
    if (closed := _overdue(new) - _overdue(live)) > 0:
        is_negative = new.settings.join.missing_label == "negative"
        fate = "learned as negatives" if is_negative else "dropped"
        notes = [f"The new window closes {closed:,} waiting events. With no label they are {fate}."]
    return notes + notes_on_gap(live, new)


def notes_on_gap(live: Pipeline, new: Pipeline) -> list[str]:
    """For the operator, if more of them cannot be learned than before."""
    if not new.join or (count := new.join.unwatched) <= (live.join.unwatched if live.join else 0):
        return []
    return [
        f"{count:,} waiting events will not be learned, since some of their labels are gone and"
        " they could pass for negatives. Learning goes on when the window of the next event closes."
    ]


def _overdue(pipeline: Pipeline) -> int:
    """The waiting events whose windows the stream's time has passed."""
    if not (join := pipeline.join):
        return 0
    return int((join.entries().deadline_ms <= join.state.clocks[EVENTS].now_ms).sum())

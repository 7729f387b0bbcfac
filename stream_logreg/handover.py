"""Handing the events that wait for labels from one pipeline to the one that takes its place."""

import copy

from msgspec import structs

from stream_logreg.events.views import translator
from stream_logreg.join.clocks import JoinClock
from stream_logreg.join.positives import Positives
from stream_logreg.join.state import SavedJoin
from stream_logreg.pipeline import Pipeline


def hand_over(join: SavedJoin, live: Pipeline, new: Pipeline) -> None:
    """Give `new`, in which nothing waits, this state of the join of `live`."""
    assert live.join
    assert new.join
    state, tables = copy.deepcopy(join.state), [join.waiting, join.early, join.settled]
    if change_ms := new.join.window_ms - live.join.window_ms:
        tables = [
            [structs.replace(each, deadline_ms=each.deadline_ms + change_ms) for each in table]
            for table in tables
        ]
    before, after, clock = live.settings.join, new.settings.join, state.clock
    # Labels that were too late for a shorter window were not kept.
    late_ms = clock.furthest_ms - live.join.window_ms - 1
    if change_ms > 0 and any(each.time_ms <= late_ms for each in join.waiting):
        state.note_gap(late_ms)
    if after.missing_label != before.missing_label:
        # Under `drop` those that were labelled have left, so the rest are no fair sample.
        if after.missing_label == "negative" and join.settled:
            state.watch_from_now()
        state.positives = Positives()
    if after.labels_topic != before.labels_topic:
        state.reopen(clock.now_ms(bool(before.labels_topic)), join.waiting)
        state.clock = JoinClock(events=clock.events, event_partitions=clock.event_partitions)
        state.observed = None
    if (former := list(live.views)) != list(new.views):
        translators = [translator(live.settings, each) for each in new.views.values()]
        places = [former.index(view) if view in former else None for view in new.views]
        tables[0] = [
            event.with_views(
                translate(event.features) if place is None else event.view(place)
                for place, translate in zip(places, translators, strict=True)
            )
            for event in tables[0]
        ]
    new.join.restore(SavedJoin(state, *tables))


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
    now_ms = join.state.clock.events.now_ms
    return sum(each.deadline_ms <= now_ms for each in join.waiting.entries.values())

"""Handing the events that wait for labels from one pipeline to the one that takes its place."""

from msgspec import structs

from stream_logreg.events.views import translator
from stream_logreg.join.clocks import JoinClock
from stream_logreg.join.state import SavedJoin
from stream_logreg.pipeline import Pipeline


def hand_over(join: SavedJoin, live: Pipeline, new: Pipeline) -> None:
    """Give `new`, in which nothing waits, this state of the join of `live`."""
    assert live.join
    assert new.join
    state, tables = join.state, [join.waiting, join.early, join.settled]
    if change_ms := new.join.window_ms - live.join.window_ms:
        tables = [
            [structs.replace(each, deadline_ms=each.deadline_ms + change_ms) for each in table]
            for table in tables
        ]
    if new.settings.join.labels_topic != live.settings.join.labels_topic:
        clock = JoinClock(events=state.clock.events, event_partitions=state.clock.event_partitions)
        state = structs.replace(state, clock=clock, observed=None)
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
    if (closed := _overdue(new) - _overdue(live)) > 0:
        is_negative = new.settings.join.missing_label == "negative"
        fate = "learned as negatives" if is_negative else "dropped"
        return [f"The new window closes {closed:,} waiting events. With no label they are {fate}."]
    return []


def _overdue(pipeline: Pipeline) -> int:
    """The waiting events whose windows the stream's time has passed."""
    if not (join := pipeline.join):
        return 0
    now_ms = join.state.clock.events.now_ms
    return sum(each.deadline_ms <= now_ms for each in join.waiting.entries.values())

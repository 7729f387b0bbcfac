"""The stream's own time, from the clocks and the partitions of its one or two topics."""

from stream_logreg.compiled import compiled, entry_point
from stream_logreg.join import stream_clock, watermarks
from stream_logreg.join.state import EVENTS, LABELS, MANY_DUE, Arrival, JoinState, Rules
from stream_logreg.join.stream_clock import latest_ms


@compiled
def observe(state: JoinState, arrival: Arrival, window_ms: int, pending: int) -> bool:
    """Returns whether a partition of this record's topic is missed, and not waited for."""
    clock, topic = state.clocks[arrival.topic], state.topics[arrival.topic]
    partitions, before_ms = state.partitions[:, arrival.topic], clock.now_ms
    if arrival.topic == LABELS:
        state.watch[0].last_label_ms = arrival.time_ms
    # Labels that ran far ahead of the events would hide any silence after them.
    if arrival.topic == EVENTS or arrival.time_ms <= horizon_ms(state, window_ms):
        # The more windows a leap would close, the more events must vouch for it.
        witnesses = 2 + (pending // 100 if arrival.topic == EVENTS else 0)
        stream_clock.observe(clock, arrival.time_ms, window_ms, witnesses)
    if not partitions[arrival.partition].is_known:
        watermarks.expect(topic, partitions[arrival.partition], before_ms, 0)
    if topic.known == 1:
        return False
    return watermarks.observe(topic, partitions, clock, arrival, before_ms, window_ms)


@compiled
def horizon_ms(state: JoinState, window_ms: int) -> int:
    """When the window of the latest event closes."""
    events_ms = latest_ms(state.clocks[EVENTS])
    return events_ms + window_ms + 1 if events_ms else 0


@entry_point
def now_ms(state: JoinState, has_labels_topic: bool) -> int:
    """The time by which windows close: that of the slowest partition of either topic. A labels
    topic that is wholly silent holds them open for as long as it is."""
    slowest_ms = state.clocks[EVENTS].now_ms
    for topic in range(1 + has_labels_topic):
        own_ms = min(slowest_ms, state.clocks[topic].now_ms)
        slowest_ms = watermarks.slowest_ms(state.topics[topic], state.partitions[:, topic], own_ms)
    return int(slowest_ms)


@entry_point
def furthest_ms(state: JoinState) -> int:
    """The latest time that any partition may have come to."""
    furthest = max(latest_ms(state.clocks[EVENTS]), latest_ms(state.clocks[LABELS]))
    for each in state.partitions[:, EVENTS]:
        furthest = max(furthest, each.reached_ms if each.holds else 0)
    return int(max(furthest, state.watch[0].last_label_ms))


@entry_point
def final_ms(state: JoinState, rules: Rules) -> int:
    """At the stream's end: the latest time on either topic, unless the labels stopped short."""
    events = state.clocks[EVENTS]
    labels = state.clocks[LABELS]
    last_ms = state.watch[0].last_label_ms
    end_ms = stream_clock.final_ms(events)
    if not rules.has_labels_topic:
        return end_ms
    due = min(stream_clock.due_in(labels, end_ms - labels.now_ms), labels.records)
    if not last_ms or due >= MANY_DUE > labels.leaps:
        return int(labels.now_ms)
    last_ms = 0 if stream_clock.is_wild(events, last_ms) else last_ms
    return int(
        max(end_ms, stream_clock.final_ms(labels), min(last_ms, end_ms + rules.window_ms + 1))
    )

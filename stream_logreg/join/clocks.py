"""The stream's own time, from the clocks and the partitions of its one or two topics."""

from msgspec import Struct, field

from stream_logreg.events.event import Arrival
from stream_logreg.join.stream_clock import MANY_DUE, StreamClock
from stream_logreg.join.watermarks import Watermarks


class JoinClock(Struct):
    """The time by which windows close: that of the slowest partition of either topic."""

    events: StreamClock = field(default_factory=StreamClock)
    labels: StreamClock = field(default_factory=StreamClock)
    event_partitions: Watermarks = field(default_factory=Watermarks)
    label_partitions: Watermarks = field(default_factory=Watermarks)
    last_label_ms: int = 0  # of the labels topic's last record, believed or not

    def of(self, on_labels_topic: bool) -> tuple[StreamClock, Watermarks]:
        if on_labels_topic:
            return self.labels, self.label_partitions
        return self.events, self.event_partitions

    def observe(self, arrival: Arrival, window_ms: int, pending: int) -> bool:
        """Returns whether a partition of this record's topic is missed, and not waited for."""
        if arrival.on_labels_topic:
            clock, partitions = self.labels, self.label_partitions
            before_ms, self.last_label_ms = clock.now_ms, arrival.time_ms
            # Labels that ran far ahead of the events would hide any silence after them.
            if arrival.time_ms <= self.horizon_ms(window_ms):
                clock.observe(arrival.time_ms, window_ms, 2)
        else:
            clock, partitions = self.events, self.event_partitions
            before_ms = clock.now_ms
            # The more windows a leap would close, the more records must vouch for it.
            clock.observe(arrival.time_ms, window_ms, 2 + pending // 100)
        if arrival.partition not in partitions.known:
            partitions.expect(arrival.partition, before_ms)
        if len(partitions.known) > 1:
            return partitions.observe(arrival, clock, before_ms, window_ms)
        return False

    def horizon_ms(self, window_ms: int) -> int:
        """When the window of the latest event closes."""
        return self.events.latest_ms and self.events.latest_ms + window_ms + 1

    def now_ms(self, has_labels_topic: bool) -> int:
        """A labels topic that is wholly silent holds the windows open for as long as it is."""
        now_ms = self.events.now_ms
        if len(self.event_partitions.known) > 1:
            now_ms = self.event_partitions.slowest_ms(now_ms)
        if has_labels_topic:
            now_ms = self.labels.now_ms if self.labels.now_ms < now_ms else now_ms
            if len(self.label_partitions.known) > 1:
                now_ms = self.label_partitions.slowest_ms(now_ms)
        return now_ms

    @property
    def furthest_ms(self) -> int:
        """The latest time that any partition may have come to."""
        reached = (*self.event_partitions.reached_ms.values(), self.last_label_ms)
        return max(self.events.latest_ms, self.labels.latest_ms, *reached)

    def final_ms(self, has_labels_topic: bool, window_ms: int) -> int:
        """At the stream's end: the latest time on either topic, unless the labels stopped short."""
        events, labels = self.events, self.labels
        if not has_labels_topic:
            return events.final_ms
        due = min(labels.due_in(events.final_ms - labels.now_ms), labels.records)
        if not self.last_label_ms or due >= MANY_DUE > len(labels.leaps_ms):
            return labels.now_ms
        last_ms = 0 if events.is_wild(self.last_label_ms) else self.last_label_ms
        return max(events.final_ms, labels.final_ms, min(last_ms, events.final_ms + window_ms + 1))

"""The stream's own time, read from its records and proof against a few wrong ones.

A clock that believed one timestamp far in the future would close every window at once, and for
good. So a small step is taken on trust, but a leap counts only when the records after it agree.
"""

from msgspec import Struct, field

from stream_logreg.events.event import Arrival

MAX_WITNESSES = 100
_DAY_MS = 24 * 3600 * 1000
_YEAR_MS = 365 * _DAY_MS


def hold_ms(window_ms: int) -> int:
    """How far behind its topic a partition may fall, and still hold windows open."""
    return max(_DAY_MS, 3 * window_ms)


class StreamClock(Struct):
    """One topic's time."""

    now_ms: int = 0
    # The times of the latest records, while each has been far ahead of `now_ms`.
    leaps_ms: list[int] = []
    records_behind: int = 0

    def observe(self, time_ms: int, window_ms: int, witnesses: int) -> None:
        """`witnesses` is how many records in a row must leap before the clock follows them."""
        step_ms = window_ms // 10
        self.records_behind = self.records_behind + 1 if time_ms < self.now_ms - window_ms else 0
        if self.records_behind >= MAX_WITNESSES:
            # The clock was misled after all.
            self.now_ms, self.records_behind = time_ms, 0

        if time_ms <= self.now_ms + step_ms:
            self.now_ms = max(self.now_ms, time_ms)
            self.leaps_ms.clear()
            return
        self.leaps_ms.append(time_ms)
        if len(self.leaps_ms) >= (MAX_WITNESSES if self._is_wild(time_ms) else witnesses):
            self.now_ms = min(self.leaps_ms)
            for leap_ms in sorted(self.leaps_ms):
                if leap_ms <= self.now_ms + step_ms:
                    self.now_ms = leap_ms
            self.leaps_ms = [leap_ms for leap_ms in self.leaps_ms if leap_ms > self.now_ms]

    @property
    def latest_ms(self) -> int:
        """The latest time that no later record has contradicted."""
        return self.leaps_ms[-1] if self.leaps_ms else self.now_ms

    @property
    def final_ms(self) -> int:
        """At the stream's end no witness can come, and only a leap of a year is doubted."""
        return self.now_ms if self._is_wild(self.latest_ms) else self.latest_ms

    def _is_wild(self, time_ms: int) -> bool:
        return 0 < self.now_ms < time_ms - _YEAR_MS


class Watermarks(Struct):
    """How far each partition of a topic has come. Its records still to come are no earlier."""

    reached_ms: dict[int, int] = {}  # of the partitions that may hold windows open
    # Of every partition: the earliest time that it has claimed and that is not yet borne out, and
    # the topic's count of records when it last moved on.
    last: dict[int, tuple[int, int]] = {}
    records: int = 0
    start_ms: int = 0  # a partition that has had no record has been quiet since then

    def expect(self, partition: int, now_ms: int) -> None:
        self.reached_ms[partition], self.last[partition] = now_ms, (0, self.records)

    def observe(self, partition: int, time_ms: int, now_ms: int, hold_ms: int) -> None:
        """`now_ms` is the topic's time. A record's own counts only once that has reached it."""
        self.records += 1
        self.start_ms = min(self.start_ms, now_ms) or now_ms
        reached, (claimed_ms, moved_at) = self.reached_ms, self.last.get(partition, (0, 0))
        borne_out = time_ms if time_ms <= now_ms else claimed_ms if claimed_ms <= now_ms else 0
        before = reached.get(partition, 0)
        reached[partition] = min(max(before, borne_out), now_ms)
        claimed_ms = min(claimed_ms, time_ms) if claimed_ms > now_ms else time_ms
        self.last[partition] = claimed_ms, self.records if borne_out > before else moved_at

        # Both time and records must have passed, so a short run of wrong times dismisses nobody.
        if max(min(reached.values()), self.start_ms) < now_ms - hold_ms:
            for other, (_, moved_at) in self.last.items():
                is_behind = reached.get(other, now_ms) < now_ms - hold_ms
                if is_behind and self.records - moved_at >= MAX_WITNESSES:
                    del reached[other]

    def slowest_ms(self, now_ms: int) -> int:
        return min([now_ms, *self.reached_ms.values()]) if len(self.last) > 1 else now_ms


class JoinClock(Struct):
    """The time by which windows close: that of the slowest partition of either topic."""

    events: StreamClock = field(default_factory=StreamClock)
    labels: StreamClock = field(default_factory=StreamClock)
    event_partitions: Watermarks = field(default_factory=Watermarks)
    label_partitions: Watermarks = field(default_factory=Watermarks)

    def of(self, on_labels_topic: bool) -> tuple[StreamClock, Watermarks]:
        if on_labels_topic:
            return self.labels, self.label_partitions
        return self.events, self.event_partitions

    def observe(self, arrival: Arrival, window_ms: int, pending: int) -> None:
        clock, partitions = self.of(arrival.on_labels_topic)
        if arrival.on_labels_topic:
            # Labels that ran far ahead of the events would hide any silence after them.
            time_ms, witnesses = min(arrival.time_ms, self.events.latest_ms + window_ms + 1), 2
        else:
            # The more windows a leap would close, the more records must vouch for it.
            time_ms, witnesses = arrival.time_ms, min(2 + pending // 100, MAX_WITNESSES)
        clock.observe(time_ms, window_ms, witnesses)
        if len(partitions.last) > 1 or arrival.partition not in partitions.last:
            partitions.observe(arrival.partition, arrival.time_ms, clock.now_ms, hold_ms(window_ms))

    def now_ms(self, has_labels_topic: bool) -> int:
        """A labels topic that is wholly silent holds the windows open for as long as it is."""
        now_ms = self.event_partitions.slowest_ms(self.events.now_ms)
        if has_labels_topic:
            return min(now_ms, self.label_partitions.slowest_ms(self.labels.now_ms))
        return now_ms

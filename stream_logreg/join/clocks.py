"""The stream's own time, read from its records and proof against a few wrong ones.

A clock that believed one timestamp far in the future would close every window at once, and for
good. So a small step is taken on trust, but a leap counts only when the records after it agree.
"""

from msgspec import Struct, field

from stream_logreg.events.event import Arrival

MAX_WITNESSES = 100
_DAY_MS = 24 * 3600 * 1000
_YEAR_MS = 365 * _DAY_MS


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
            if time_ms > self.now_ms:
                self.now_ms = time_ms
            self.leaps_ms.clear()
            return
        self.leaps_ms.append(time_ms)
        if len(self.leaps_ms) >= MAX_WITNESSES or (
            len(self.leaps_ms) >= witnesses and not self._is_wild(time_ms)
        ):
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

    known: list[int] = []
    # Of the partitions that hold windows open: their times, and `elapsed_ms` when each last moved.
    reached_ms: dict[int, int] = {}
    moved_ms: dict[int, int] = {}
    # Partitions and times of the latest records, while the topic's clock doubts them.
    claims: list[tuple[int, int]] = []
    elapsed_ms: int = 0  # of the topic's time, in which a leap counts for little

    def expect(self, partition: int, now_ms: int) -> None:
        self.known.append(partition)
        self.reached_ms[partition], self.moved_ms[partition] = now_ms, self.elapsed_ms

    def observe(self, arrival: Arrival, clock: StreamClock, before_ms: int, hold_ms: int) -> None:
        """`clock` is the topic's, which this record has just moved on from `before_ms`."""
        now_ms = clock.now_ms
        if self.reached_ms.get(arrival.partition, 0) > now_ms:  # the clock was set back
            self.reached_ms[arrival.partition] = now_ms
        if 0 < before_ms < now_ms:
            # So neither a pause of the whole topic nor a wrong time uses up anybody's hold.
            self.elapsed_ms += min(now_ms - before_ms, hold_ms // 4)

        if self.claims:
            claims, self.claims = self.claims[1 - MAX_WITNESSES :], []
            for partition, time_ms in claims:
                self._note_claim(partition, time_ms, clock, hold_ms)
        self._note_claim(arrival.partition, arrival.time_ms, clock, hold_ms)
        if self.moved_ms and min(self.moved_ms.values()) < self.elapsed_ms - hold_ms:
            self._dismiss(moved_before_ms=self.elapsed_ms - hold_ms)

    def slowest_ms(self, now_ms: int) -> int:
        if len(self.known) > 1 and self.reached_ms:
            return min(now_ms, min(self.reached_ms.values()))
        return now_ms

    def _note_claim(self, partition: int, time_ms: int, clock: StreamClock, hold_ms: int) -> None:
        if time_ms > clock.now_ms:
            if clock.leaps_ms:
                self.claims.append((partition, time_ms))
        # One that was dismissed holds again only if it is back within reach.
        elif time_ms > self.reached_ms.get(partition, clock.now_ms - hold_ms):
            self.reached_ms[partition], self.moved_ms[partition] = time_ms, self.elapsed_ms

    def _dismiss(self, moved_before_ms: int) -> None:
        self.moved_ms = {each: ms for each, ms in self.moved_ms.items() if ms >= moved_before_ms}
        self.reached_ms = {each: self.reached_ms[each] for each in self.moved_ms}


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
        if arrival.on_labels_topic:
            clock, partitions = self.labels, self.label_partitions
            # Labels that ran far ahead of the events would hide any silence after them.
            horizon_ms = self.events.latest_ms and self.events.latest_ms + window_ms + 1
            time_ms, witnesses = min(arrival.time_ms, horizon_ms), 2
        else:
            clock, partitions = self.events, self.event_partitions
            # The more windows a leap would close, the more records must vouch for it.
            time_ms, witnesses = arrival.time_ms, 2 + pending // 100
        before_ms = clock.now_ms
        clock.observe(time_ms, window_ms, witnesses)
        if arrival.partition not in partitions.known:
            partitions.expect(arrival.partition, before_ms)
        if len(partitions.known) > 1:
            partitions.observe(arrival, clock, before_ms, hold_ms=max(_DAY_MS, 3 * window_ms))

    def now_ms(self, has_labels_topic: bool) -> int:
        """A labels topic that is wholly silent holds the windows open for as long as it is."""
        now_ms = self.event_partitions.slowest_ms(self.events.now_ms)
        if has_labels_topic:
            return min(now_ms, self.label_partitions.slowest_ms(self.labels.now_ms))
        return now_ms

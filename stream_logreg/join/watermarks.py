"""The progress of a topic's partitions, and how long one that is silent is waited for."""

from msgspec import Struct

from stream_logreg.events.event import Arrival
from stream_logreg.join.stream_clock import DAY_MS, IN_A_ROW, MANY_DUE, StreamClock

_MISSED_FOR_MS = 7 * DAY_MS


class Watermarks(Struct):
    """How far each partition of a topic has come. Its records still to come are no earlier."""

    known: list[int] = []
    # Of the partitions that hold windows open: their times, and `elapsed_ms` when each last moved.
    reached_ms: dict[int, int] = {}
    moved_ms: dict[int, int] = {}
    # Partitions and times of the latest records, while the topic's clock doubts them.
    claims: list[tuple[int, int]] = []
    elapsed_ms: int = 0  # of the topic's time, in which a leap counts for little
    next_dismissal_ms: int = 0  # no partition's hold ends before this much has elapsed
    records: dict[int, int] = {}
    total: int = 0
    total_when_heard: dict[int, int] = {}
    owed: dict[int, int] = {}  # records that one must give after a silence, before it moves on
    # Of those not yet heard: the time of a first record that is known to be there.
    promised_ms: dict[int, int] = {}
    # Of those that were dismissed with records due: the `elapsed_ms` at which each is given up.
    missing: dict[int, int] = {}
    # Those that came back from that with no backlog, so that silence is their way.
    intermittent: list[int] = []

    def expect(self, partition: int, now_ms: int, first_ms: int = 0) -> None:
        self.known.append(partition)
        if first_ms:
            self.promised_ms[partition] = first_ms
        self.reached_ms[partition], self.moved_ms[partition] = now_ms, self.elapsed_ms

    def observe(self, arrival: Arrival, clock: StreamClock, before_ms: int, window_ms: int) -> bool:
        """`clock` is the topic's, which this record has just moved on from `before_ms`.

        Returns whether records up to now are missing, of a partition that holds no window open.
        """
        # Every record comes through here, and `min` and `max` cost far more than a comparison.
        now_ms, partition = clock.now_ms, arrival.partition
        hold_ms = 3 * window_ms if 3 * window_ms > DAY_MS else DAY_MS
        if self.reached_ms.get(partition, 0) > now_ms:  # the clock was set back
            self.reached_ms[partition] = now_ms
        if 0 < before_ms < now_ms:
            # So neither a pause of the whole topic nor a wrong time uses up anybody's hold.
            step_ms = now_ms - before_ms
            self.elapsed_ms += step_ms if 4 * step_ms < hold_ms else hold_ms // 4
        count, heard = self.records.get(partition, 0), self.total_when_heard.get(partition, 0)
        if count * (self.total - heard) > MANY_DUE * heard and self._due(partition) >= MANY_DUE:
            # Its own time has leapt, and that needs witnesses as the topic's would.
            in_a_window = count * window_ms // max(self.moved_ms[partition], window_ms, 1)
            enough = min(max(in_a_window, MANY_DUE), IN_A_ROW)
            self.owed.setdefault(partition, min(self._due(partition), enough))
        self.records[partition] = count + 1
        self.total = self.total_when_heard[partition] = self.total + 1
        if self.promised_ms:
            self._await_promised(partition, now_ms)

        if self.claims:
            del self.claims[: 1 - IN_A_ROW]
            if now_ms != before_ms or not clock.leaps_ms:
                claims, self.claims = self.claims, []
                for claimant, time_ms in claims:
                    self._note_claim(claimant, time_ms, clock, hold_ms)
        if self.owed and (owed := self.owed.pop(partition, 0)) > 1:
            self.owed[partition] = owed - 1
        else:
            self._note_claim(partition, arrival.time_ms, clock, hold_ms)
        if self.elapsed_ms > self.next_dismissal_ms:
            self._dismiss_silent(hold_ms, max(DAY_MS, window_ms))
        if not self.missing:
            return False
        if self.missing.pop(partition, None) and arrival.time_ms >= now_ms - hold_ms // 2:
            self.intermittent.append(partition)
        self.missing = {each: ms for each, ms in self.missing.items() if ms > self.elapsed_ms}
        return True

    def slowest_ms(self, now_ms: int) -> int:
        """With one partition it is not kept up, and must not be asked."""
        for reached_ms in self.reached_ms.values():
            if reached_ms < now_ms:
                now_ms = reached_ms
        return now_ms

    def _due(self, partition: int) -> int:
        """The records that it has not given since it last moved: both by its usual pace, and by
        its usual share of the topic's."""
        count, heard = self.records.get(partition, 0), self.total_when_heard.get(partition, 0)
        moved_ms = self.moved_ms.get(partition, self.elapsed_ms)
        by_pace = count * (self.elapsed_ms - moved_ms) // max(moved_ms, 1)
        return min(by_pace, count * (self.total - heard) // max(heard, 1))

    def _is_missed(self, partition: int) -> bool:
        """Whether its records were due, and the others have not taken on even half of them."""
        if partition in self.intermittent or self._due(partition) < MANY_DUE:
            return False
        heard, moved_ms = self.total_when_heard[partition], self.moved_ms[partition]
        before = heard - self.records[partition] // 2
        return (self.total - heard) * moved_ms < before * (self.elapsed_ms - moved_ms)

    def _await_promised(self, heard: int, now_ms: int) -> None:
        """A partition whose history begins later than the others' has not fallen silent."""
        for partition, first_ms in list(self.promised_ms.items()):
            self.moved_ms[partition] = self.elapsed_ms
            if partition == heard or first_ms < now_ms:
                del self.promised_ms[partition]

    def _note_claim(self, partition: int, time_ms: int, clock: StreamClock, hold_ms: int) -> None:
        if time_ms > clock.now_ms:
            if clock.leaps_ms:
                self.claims.append((partition, time_ms))
        # One that was dismissed holds again only if it is back within reach.
        elif time_ms > self.reached_ms.get(partition, clock.now_ms - hold_ms):
            self.reached_ms[partition], self.moved_ms[partition] = time_ms, self.elapsed_ms

    def _dismiss_silent(self, hold_ms: int, short_hold_ms: int) -> None:
        """One that has had few records, or none, gets the short hold."""
        for partition, moved_ms in list(self.moved_ms.items()):
            is_busy = self.records.get(partition, 0) * hold_ms >= MANY_DUE * max(moved_ms, hold_ms)
            if moved_ms < self.elapsed_ms - (hold_ms if is_busy else short_hold_ms):
                if is_busy and self._is_missed(partition):
                    self.missing[partition] = self.elapsed_ms + _MISSED_FOR_MS
                del self.moved_ms[partition], self.reached_ms[partition]
        self.next_dismissal_ms = min(self.moved_ms.values(), default=self.elapsed_ms) + DAY_MS

"""Since when every label has been read. A negative is inferred only from a window so watched.

An event whose window overlaps a gap is learned neither way, since its positives alone would be as
biased. Windows stay open until a gap is known, so each gap reaches back to the oldest open window,
and only the end of the last one has to be kept.
"""

import itertools
import math
from collections.abc import Iterable

from msgspec import Struct, field

from stream_logreg.events.event import Arrival
from stream_logreg.join.clocks import JoinClock
from stream_logreg.join.stream_clock import IN_A_ROW, MANY_DUE, StreamClock
from stream_logreg.join.waiting import Pending

_WHOLE_TOPIC = -1  # in place of a partition
_EARLIER_RECORDS = 10  # in a row, that show other input to begin before the events that wait
_SILENCE_MEMORY = 30  # a silence is forgotten after so many times its length


class FirstLabels(Struct):
    """The first labels of a topic or partition. They tell if chance explains the silence before.

    If it does, they are as rare in an equal span after the first, among the events of that span.
    """

    first_ms: int
    count: int = 0
    of_later_events: int = 0


class Opening(Struct):
    """A place where labels begin to be read, and where they may begin later than they should."""

    since_ms: int | None = None  # they are needed from here on; None until events have a time
    waited_ms: int = 0  # how long the oldest event had waited by then
    usual_silence_ms: int = 0  # between labels, as far as that was known
    in_doubt: dict[int, FirstLabels] = {}  # by partition
    judged: list[int] = []

    def is_undecided(self, label: Arrival) -> bool:
        return _WHOLE_TOPIC not in self.judged or (
            label.on_labels_topic and label.partition not in self.judged
        )


class Seam(Struct):
    """The end of what a model had read, where other input is to take up."""

    end_ms: int
    usual_pause_ms: int  # the longest between the events that wait
    is_bridged: bool = False  # by labels that reach back to the end, wherever the events begin


class Watch(Struct):
    clock: JoinClock = field(default_factory=JoinClock)
    arrivals: int = 0  # of events with an id, and of labels that came before theirs
    # Of the events up to this arrival, those up to this time are not learned.
    gap_arrivals: int = 0
    gap_end_ms: int = -1
    # Nor is a later arrival up to this time: a gap's end, or that of a label that could not wait.
    labels_lost_until_ms: int = -1
    opening: Opening | None = None
    seam: Seam | None = None
    skipped: list[int] = []  # partitions of labels whose next record ends a gap
    longest_silence_ms: int = 0  # between recent labels
    heard_ms: int = 0  # their topic's time at the last one
    questioned_ms: int = 0  # the start of the last silence that was looked into

    @property
    def is_at_an_edge(self) -> bool:
        """Whether the next records, labels or not, have a question to settle."""
        return bool(self.seam or self.skipped or (self.opening and self.opening.since_ms is None))

    def note_gap(self, end_ms: int) -> None:
        """Labels up to this time may be missing."""
        self.gap_end_ms, self.gap_arrivals = max(self.gap_end_ms, end_ms), self.arrivals
        self.note_lost_label(end_ms)

    def watch_from_now(self) -> None:
        """Labels have come, and are gone. Only a partition that gave none may yet begin late."""
        self.note_gap(self.clock.furthest_ms)
        if opening := self.opening:
            opening.in_doubt = {}
            opening.judged = [_WHOLE_TOPIC, *self.clock.label_partitions.records]

    def note_lost_label(self, time_ms: int) -> None:
        """It was not for an event that waits, but may be for one that is yet to come."""
        self.labels_lost_until_ms = max(self.labels_lost_until_ms, time_ms)

    def covers(self, event: Pending) -> bool:
        """Whether the window of an event that waits has been wholly watched."""
        return event.time_ms > self.gap_end_ms or event.arrival > self.gap_arrivals

    def can_cover(self, time_ms: int) -> bool:
        """Whether every label that a new event of this time could have had is still known."""
        if time_ms <= self.labels_lost_until_ms:
            # It may have been taken from a wrong time.
            self.labels_lost_until_ms = min(self.labels_lost_until_ms, self.clock.furthest_ms)
        return time_ms > self.labels_lost_until_ms

    def reopen(self, since_ms: int, waiting: Iterable[Pending]) -> None:
        """Labels were read up to this time, and will now come from elsewhere."""
        if self.opening and not since_ms:  # none has come since that
            since_ms = self.opening.since_ms or 0
        oldest_ms = min((each.time_ms for each in waiting), default=since_ms)
        waited_ms = max(since_ms - oldest_ms, 0)
        self.opening = Opening(since_ms or None, waited_ms, self.longest_silence_ms)
        self.skipped = []

    def expect_other_input(self, end_ms: int, waiting: Iterable[Pending]) -> None:
        times_ms = sorted(min(each.time_ms, end_ms) for each in waiting)
        pauses_ms = (later - earlier for earlier, later in itertools.pairwise([*times_ms, end_ms]))
        self.seam = Seam(end_ms, max(pauses_ms)) if times_ms and end_ms else None

    def miss_partition(self, arrival: Arrival, has_labels_topic: bool) -> None:
        """A partition of this record's topic lacks records up to now, and holds no window open."""
        if arrival.on_labels_topic or not has_labels_topic:
            self.note_gap(self.clock.of(arrival.on_labels_topic)[0].now_ms)

    def observe_edge(self, arrival: Arrival, may_be_label: bool) -> bool:
        """For a record that the clock has seen. Returns whether the input has gone back to before
        the events that wait. Those must then be dropped: they come again, or are another stream's.
        """
        if may_be_label and arrival.partition in self.skipped:
            self.skipped.remove(arrival.partition)
            self.note_gap(max(arrival.time_ms, self.clock.of(arrival.on_labels_topic)[0].now_ms))
        events, seam = self.clock.events, self.seam
        if seam and arrival.on_labels_topic:
            seam.is_bridged |= arrival.time_ms <= seam.end_ms + 2 * self.longest_silence_ms
        elif seam and events.records_behind >= _EARLIER_RECORDS:
            self._start_anew(arrival.time_ms)
            return True
        elif seam and not events.records_behind:
            self.seam = None
            if arrival.time_ms > seam.end_ms + 2 * seam.usual_pause_ms and not seam.is_bridged:
                self.note_gap(arrival.time_ms - 1)
                self.opening = Opening(arrival.time_ms)
        if self.opening and self.opening.since_ms is None:
            self.opening.since_ms = events.now_ms or None
        return False

    def _start_anew(self, time_ms: int) -> None:
        clock = self.clock
        clock.events, clock.labels = StreamClock(time_ms, counted_since_ms=time_ms), StreamClock()
        for partitions in (clock.event_partitions, clock.label_partitions):
            partitions.reached_ms = dict.fromkeys(partitions.reached_ms, 0)
        self.gap_end_ms = self.labels_lost_until_ms = -1
        self.opening, self.seam, self.heard_ms = Opening(time_ms), None, 0

    def question_silence(self, time_ms: int, window_ms: int, waiting: Iterable[Pending]) -> None:
        """For a label of this time, on a labels topic. If none came in the whole windows of many
        events, and that is unusual, the labels may have been lost, as if they now began late."""
        since_ms = self.heard_ms
        is_long = time_ms - since_ms > max(window_ms, 2 * self.longest_silence_ms)
        if not is_long or since_ms in (0, self.questioned_ms):
            return
        if time_ms <= self.clock.horizon_ms(window_ms):
            self.questioned_ms, opening = since_ms, self.opening
            silent = sum(since_ms < each.time_ms < time_ms - window_ms for each in waiting)
            if silent >= IN_A_ROW and not (opening and _WHOLE_TOPIC not in opening.judged):
                judged = list(self.clock.label_partitions.known)
                self.opening = Opening(since_ms, 0, self.longest_silence_ms, judged=judged)

    def note_label(self, now_ms: int) -> None:
        """`now_ms` is the time of its topic."""
        if (silence_ms := now_ms - self.heard_ms) > 0 and self.heard_ms:
            faded_ms = self.longest_silence_ms - silence_ms // _SILENCE_MEMORY
            self.longest_silence_ms = silence_ms if silence_ms > faded_ms else faded_ms
        self.heard_ms = now_ms

    def note_first_label(self, arrival: Arrival, event_ms: int | None, window_ms: int) -> None:
        """For a label that the clock is yet to see. `event_ms` is None if no event matches."""
        opening, clock, time_ms = self.opening, self.clock, arrival.time_ms
        assert opening
        sources = [_WHOLE_TOPIC]
        if arrival.on_labels_topic:
            sources.append(partition := arrival.partition)
            if event_ms is None and time_ms > clock.horizon_ms(window_ms):
                event_ms = time_ms  # its event is most likely yet to come
            # A partition's own silence means something only if the others had much to say, and
            # if windows were still waiting for it. Otherwise it is new, or was unused.
            counts = clock.label_partitions.records.values()
            has_closed = clock.now_ms(True) - window_ms > (opening.since_ms or math.inf)
            is_first = partition not in opening.in_doubt and partition not in opening.judged
            if is_first and (has_closed or sum(counts) < MANY_DUE * max(len(counts), 1)):
                opening.judged.append(partition)
        for source in sources:
            if source not in opening.judged:
                first = opening.in_doubt.setdefault(source, FirstLabels(time_ms))
                first.first_ms, first.count = min(first.first_ms, time_ms), first.count + 1
                if event_ms is not None and event_ms >= first.first_ms - opening.waited_ms:
                    first.of_later_events += 1

    def judge_first_labels(self, now_ms: int) -> None:
        """Decide for each partition that can be decided, by this time of the labels' topic."""
        if not (opening := self.opening) or opening.since_ms is None:
            return
        for partition, first in list(opening.in_doubt.items()):
            silence_ms, after_ms = first.first_ms - opening.since_ms, now_ms - first.first_ms
            # At the pace so far, half of `MANY_DUE` would not come. Rare labels need not wait long.
            is_chance = after_ms > silence_ms or 2 * first.count * silence_ms <= MANY_DUE * after_ms
            if not (is_chance or silence_ms <= 2 * opening.usual_silence_ms):
                if first.of_later_events < MANY_DUE:
                    continue
                self.note_gap(first.first_ms - 1)
            del opening.in_doubt[partition]
            opening.judged.append(partition)

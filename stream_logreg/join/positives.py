"""Under `drop`, a run of positives is not learned while the other events go without labels.

Such a run is what comes of reporting only positives, and would teach the model to flag everything.
In an honest run the events get their labels as often as ever. A doubtful one is withheld: its
events are learned, in their order, if a negative comes within a window, and are dropped if not.
"""

import math

from msgspec import Struct

from stream_logreg.events.event import Labels

# So many withheld positives are worth telling of, and are not learned at the stream's end.
LONG_RUN = 50
_SHORT_RUN = 3  # is always learned, and does little harm
_TOLERATED = 1.25  # times the usual number of events for each label
_MEMORY = 2000  # labels


class Run(Struct):
    """One output's positives since its last negative."""

    positives: int = 0
    # The latest arrival that had been labelled when it began, and the latest now.
    first: int = 0
    last: int = 0
    # Before it, so many events came for so many labels. At first, each is taken to get one.
    usual_events: int = 20
    usual_labels: int = 20
    # If it is in doubt: since when, and how many events had expired by then.
    paused: tuple[int, int] | None = None
    is_stopped: bool = False

    def add_negative(self) -> None:
        if self.paused or self.is_stopped:
            self.paused, self.is_stopped = None, False
        else:
            self.usual_events += self.last - self.first
            self.usual_labels += self.positives + 1
            if self.usual_labels > _MEMORY:
                self.usual_events, self.usual_labels = self.usual_events // 2, _MEMORY // 2
        self.positives, self.first = 0, self.last

    def add_positive(self, now_ms: int, window_ms: int, expired: int) -> None:
        self.positives = count = self.positives + 1
        if count <= _SHORT_RUN or self.is_stopped:
            return
        usual = max(self.usual_events / self.usual_labels, 1.0)
        if self.last - self.first <= usual * (_TOLERATED * count + 2 * math.sqrt(count)):
            self.paused = None
        elif not (self.paused and self.paused[0]):
            self.paused = now_ms, expired
        elif now_ms - self.paused[0] > window_ms:
            self.is_stopped, self.paused = expired > self.paused[1], None
            if not self.is_stopped:  # the labels were only slow
                self.positives, self.first = 0, self.last


class Positives(Struct):
    runs: list[Run] = []  # for each output, once it has had a label
    withheld: dict[str, None] = {}  # the ids of events that wait with their labels, in order
    expired: int = 0  # events whose windows closed with a label missing

    def observe(self, labels: Labels, arrival: int, now_ms: int, window_ms: int) -> bool:
        """Count an event's labels. Returns whether any output's run is in doubt or stopped."""
        if not self.runs:
            self.runs = [Run(0, arrival - 1, arrival) for _ in labels]
        is_unusual = False
        for run, label in zip(self.runs, labels):  # noqa: B905
            if label >= 0:  # which NaN is not
                if arrival > run.last:
                    run.last = arrival
                if label:
                    run.add_positive(now_ms, window_ms, self.expired)
                else:
                    run.add_negative()
            if run.paused or run.is_stopped:
                is_unusual = True
        return is_unusual

    @property
    def is_paused(self) -> bool:
        return any(run.paused for run in self.runs)

    def withholds(self, labels: Labels) -> bool:
        return any(run.paused and label == 1 for run, label in zip(self.runs, labels, strict=True))

    def learnable(self, labels: Labels) -> Labels | None:
        """Without the outputs that are stopped. None if that leaves no label."""
        pairs = zip(self.runs, labels, strict=True)
        kept = tuple(math.nan if run.is_stopped else label for run, label in pairs)
        return None if all(map(math.isnan, kept)) else kept

    def finish(self) -> None:
        """No negative can come any more."""
        for run in self.runs:
            if run.paused:
                is_dropping = (
                    self.expired > run.paused[1] or run.last - run.first > 2 * run.positives
                )
                run.paused, run.is_stopped = None, is_dropping and run.positives >= LONG_RUN

    def unlearned(self, output: int) -> int:
        """The length of that output's run, if it is not being learned, and otherwise 0."""
        run = self.runs[output] if self.runs else Run()
        return run.positives if run.paused or run.is_stopped else 0

"""Under `drop`, a run of positives is not learned while the other events go without labels.

Such a run is what comes of reporting only positives, and would teach the model to flag everything.
In an honest run the events get their labels as often as ever. A doubtful one is withheld: its
events are learned, in their order, if enough negatives come within a window, or else dropped.
"""

import math

from msgspec import Struct

from stream_logreg.events.event import Labels

# So many withheld positives are worth telling of, and are not learned at the stream's end.
LONG_RUN = 50
_SHORT_RUN = 3  # is always learned, and does little harm
_TOLERATED = 1.25  # times the usual number of events for each label
_ODDS_TOLERATED, _LEAST_WORTH = 8.0, 2.0  # a negative makes up for so many times the usual odds
_FIRST_LABELS, _MEMORY = 20.0, 2000


class Run(Struct):
    """One output's labels since its negatives last made up for its positives."""

    # The latest arrival that had been labelled when it began, and the latest now.
    first: int
    last: int
    # Before it, so many labels came for so many events. At first, each is taken to get one.
    usual_positives: float
    usual_labels: float = _FIRST_LABELS
    usual_events: float = _FIRST_LABELS
    labels: int = 0
    positives: int = 0
    lead: float = 0.0  # its positives, less what its negatives make up for
    # If it is in doubt: since when, and how many events had expired by then.
    paused: tuple[int, int] | None = None
    is_stopped: bool = False

    def add_negative(self) -> None:
        """It makes up for more positives where those are usual, and for any if nothing is known."""
        self.labels += 1
        negatives = self.usual_labels - self.usual_positives
        worth = _ODDS_TOLERATED * self.usual_positives / negatives if negatives > 0 else math.inf
        self.lead -= max(worth, _LEAST_WORTH)
        if self.lead > 0:
            return
        if not (self.paused or self.is_stopped):
            self.usual_events += self.last - self.first
            self.usual_labels += self.labels
            self.usual_positives += self.positives
            if self.usual_labels > _MEMORY:
                self.usual_events /= 2
                self.usual_labels /= 2
                self.usual_positives /= 2
        self._start_anew()

    def add_positive(self, now_ms: int, window_ms: int, expired: int) -> None:
        self.labels += 1
        self.positives += 1
        self.lead = min(self.lead + 1, float(LONG_RUN))  # so that learning resumes soon
        if self.is_stopped or (self.lead <= _SHORT_RUN and not self.paused):
            return
        count, usual = self.labels, max(self.usual_events / self.usual_labels, 1.0)
        if self.last - self.first <= usual * (_TOLERATED * count + 2 * math.sqrt(count)):
            self.paused = None
        elif not (self.paused and self.paused[0]):
            self.paused = now_ms, expired
        elif now_ms - self.paused[0] > window_ms:
            if expired > self.paused[1]:
                self.is_stopped, self.paused = True, None
            else:  # the labels were only slow
                self._start_anew()

    def _start_anew(self) -> None:
        self.first, self.labels, self.positives, self.lead = self.last, 0, 0, 0.0
        self.paused, self.is_stopped = None, False


class Positives(Struct):
    # For each output, the share of positives in what the model had learned before; 1 if unknown.
    first_shares: list[float] = []
    runs: list[Run] = []  # for each output, once it has had a label
    withheld: dict[str, None] = {}  # the ids of events that wait with their labels, in order
    expired: int = 0  # events whose windows closed with a label missing

    def observe(self, labels: Labels, arrival: int, now_ms: int, window_ms: int) -> bool:
        """Count an event's labels. Returns whether any output's run is in doubt or stopped."""
        if not self.runs:
            shares = self.first_shares or [1.0] * len(labels)
            self.runs = [Run(arrival - 1, arrival, _FIRST_LABELS * each) for each in shares]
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
        return any(run.paused and label >= 0 for run, label in zip(self.runs, labels, strict=True))

    def learnable(self, labels: Labels) -> Labels | None:
        """Without the outputs that are stopped. None if that leaves no label."""
        pairs = zip(self.runs, labels, strict=True)
        kept = tuple(math.nan if run.is_stopped else label for run, label in pairs)
        return None if all(map(math.isnan, kept)) else kept

    def finish(self) -> None:
        """No negative can come any more."""
        for run in self.runs:
            if run.paused:
                is_dropping = self.expired > run.paused[1] or run.last - run.first > 2 * run.labels
                run.paused, run.is_stopped = None, is_dropping and run.positives >= LONG_RUN

    def unlearned(self, output: int) -> int:
        """The positives in that output's run, if it is not being learned, and otherwise 0."""
        run = self.runs[output] if self.runs else None
        return run.positives if run and (run.paused or run.is_stopped) else 0

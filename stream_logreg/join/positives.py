"""Under `drop`, a run of positives is not learned while the other events go without labels.

Such a run is what comes of reporting only positives, and would teach the model to flag everything.
In an honest run the events get their labels as often as ever. A doubtful one is withheld: its
events are learned, in their order, if enough negatives come within a window, or else dropped.
"""

import math

from stream_logreg.arrays import Element, Floats
from stream_logreg.compiled import compiled
from stream_logreg.join.state import JoinState

# So many withheld positives are worth telling of, and are not learned at the stream's end.
LONG_RUN = 50
_SHORT_RUN = 3  # is always learned, and does little harm
_TOLERATED = 1.25  # times the usual number of events for each label
_ODDS_TOLERATED, _LEAST_WORTH = 8.0, 2.0  # a negative makes up for so many times the usual odds
_FIRST_LABELS, _MEMORY = 20.0, 2000


@compiled
def observe(state: JoinState, labels: Floats, arrival: int, now_ms: int, window_ms: int) -> bool:
    """Count an event's labels. Returns whether any output's run is paused."""
    is_paused = False
    for output, run in enumerate(state.runs):
        if not run.has_begun:  # at first, each event is taken to get a label
            run.has_begun, run.last = True, arrival - 1
            _start_anew(run)
            run.last, run.usual_positives = arrival, _FIRST_LABELS * run.first_share
            run.usual_labels = run.usual_events = _FIRST_LABELS
        if not math.isnan(labels[output]):
            run.last = max(run.last, arrival)
            if labels[output]:
                _add_positive(run, now_ms, window_ms, state.watch[0].expired)
            else:
                _add_negative(run)
        is_paused |= run.is_paused
    return is_paused


@compiled
def _add_negative(run: Element) -> None:
    """It makes up for more positives where those are usual, and for any if nothing is known."""
    run.labels += 1
    negatives = run.usual_labels - run.usual_positives
    worth = _ODDS_TOLERATED * run.usual_positives / negatives if negatives > 0 else math.inf
    run.lead -= max(worth, _LEAST_WORTH)
    if run.lead > 0:
        return
    if not (run.is_paused or run.is_stopped):
        run.usual_events += run.last - run.first
        run.usual_labels += run.labels
        run.usual_positives += run.positives
        if run.usual_labels > _MEMORY:
            run.usual_events /= 2
            run.usual_labels /= 2
            run.usual_positives /= 2
    _start_anew(run)


@compiled
def _add_positive(run: Element, now_ms: int, window_ms: int, expired: int) -> None:
    run.labels += 1
    run.positives += 1
    run.lead = min(run.lead + 1, float(LONG_RUN))  # so that learning resumes soon
    if run.is_stopped or (run.lead <= _SHORT_RUN and not run.is_paused):
        return
    count, usual = run.labels, max(run.usual_events / run.usual_labels, 1.0)
    if run.last - run.first <= usual * (_TOLERATED * count + 2 * math.sqrt(count)):
        run.is_paused = False
    elif not (run.is_paused and run.paused_ms):
        run.is_paused, run.paused_ms, run.expired_when_paused = True, now_ms, expired
    elif now_ms - run.paused_ms > window_ms:
        if expired > run.expired_when_paused:
            run.is_stopped, run.is_paused = True, False
        else:  # the labels were only slow
            _start_anew(run)


@compiled
def _start_anew(run: Element) -> None:
    run.first, run.labels, run.positives, run.lead = run.last, 0, 0, 0.0
    run.is_paused = run.is_stopped = False


@compiled
def forget(state: JoinState) -> None:
    for run in state.runs:
        run.has_begun = run.is_paused = run.is_stopped = False


@compiled
def withholds(state: JoinState, labels: Floats) -> bool:
    for output, run in enumerate(state.runs):
        if run.is_paused and not math.isnan(labels[output]):
            return True
    return False


@compiled
def drop_stopped(state: JoinState, labels: Floats) -> None:
    """Erase the labels of the outputs that are stopped."""
    for output, run in enumerate(state.runs):
        if run.is_stopped:
            labels[output] = math.nan


@compiled
def finish(state: JoinState) -> None:
    """No negative can come any more."""
    for run in state.runs:
        if run.is_paused:
            has_expired = state.watch[0].expired > run.expired_when_paused
            is_dropping = has_expired or run.last - run.first > 2 * run.labels
            run.is_paused, run.is_stopped = False, is_dropping and run.positives >= LONG_RUN

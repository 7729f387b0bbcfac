"""How soon positives are reported, as far as the stream has shown it.

A waiting event passes a few ages. Of the positives that are known at one age, some were known at
the age before. The product of those ratios, from an age to the close, is the share of all positives
that is reported by then. Each ratio comes from events of one time, so a base rate that moves does
not pass for a change in the delays. Actuaries call this the chain ladder.
"""

from stream_logreg.arrays import Element, Floats
from stream_logreg.compiled import compiled, subroutine

AGE_DIVISORS = (512, 64, 16, 4, 2)  # of the window
AGES = len(AGE_DIVISORS)  # and so the number of the age that is the close
KNOWN, KNOWN_BEFORE = range(2)  # a ladder is [AGES + 1, 2]

_MEMORY = 2000.0  # positives
_FEWEST = 4.0  # positives that were known at an age, before anything is learned there
# A ratio starts as if from so many positives.
_PRIOR_POSITIVES, _PRIOR_RATIO = 2.0, 0.7
_RECENT = 32.0  # positives
_SHIFT = 0.35  # how far their share by an age may be from the ladder's
_GREATEST_SHARE = 0.99  # a later positive must not be infinitely unlikely


@compiled
def observe(delays: Element, age: int, was_known: bool, stands_for: float) -> None:
    """A positive that is known as it passes this age."""
    rung = delays.ladder[age]
    kept = max(0.0, 1 - stands_for / _MEMORY) if rung[KNOWN] > _MEMORY else 1.0
    rung[KNOWN] = rung[KNOWN] * kept + stands_for
    rung[KNOWN_BEFORE] = rung[KNOWN_BEFORE] * kept + stands_for * was_known


@compiled
def note_arrival(delays: Element, next_age: int, stands_for: float) -> None:
    """A positive is reported. If the latest ones come at other ages than the ladder expects, that
    is out of date, and is not used until it agrees with them again."""
    # In the first window all are young, so there is nothing to compare.
    is_grown, part = delays.ladder[AGES, KNOWN] >= _FEWEST, min(stands_for, 2.0) / _RECENT
    delays.has_shifted = False
    for age in range(AGES):
        expected = _share_by(delays.ladder, age)
        recent = delays.recent[age] + part * ((next_age <= age) - delays.recent[age])
        delays.recent[age] = recent if is_grown else expected
        delays.has_shifted |= abs(delays.recent[age] - expected) > _SHIFT
    if delays.has_shifted:
        doubt(delays)


@compiled
def doubt(delays: Element) -> None:
    """Let the next positives outweigh what is known."""
    for rung in delays.ladder:
        kept = _RECENT / max(rung[KNOWN], _RECENT)
        rung[KNOWN], rung[KNOWN_BEFORE] = rung[KNOWN] * kept, rung[KNOWN_BEFORE] * kept


@compiled
def share_by(delays: Element, age: int) -> float:
    """It is 0 before the first age, and while it is not known."""
    if age < 0 or delays.has_shifted or delays.ladder[age, KNOWN] < _FEWEST:
        return 0.0
    return min(_share_by(delays.ladder, age), _GREATEST_SHARE)


@subroutine
def _share_by(ladder: Floats, age: int) -> float:
    share, ratio = 1.0, _PRIOR_RATIO
    for later in range(1, len(ladder)):
        # Reports are taken to go on as they did, but a window is chosen to hold most of them.
        prior = _PRIOR_POSITIVES * (max(ratio, _PRIOR_RATIO) if later >= AGES - 1 else ratio)
        ratio = (ladder[later, KNOWN_BEFORE] + prior) / (ladder[later, KNOWN] + _PRIOR_POSITIVES)
        share *= ratio if later > age else 1.0
    return share

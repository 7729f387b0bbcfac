"""How soon positives are reported, as far as the stream has shown it.

A waiting event passes a few ages. Of the positives that are known at one age, some were known at
the age before. The product of those ratios, from an age to the close, is the share of all positives
that is reported by then. Each ratio comes from events of one time, so a base rate that moves does
not pass for a change in the delays. Actuaries call this the chain ladder.
"""

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled

AGE_DIVISORS = (512, 64, 16, 4, 2)  # of the window
AGES = len(AGE_DIVISORS)  # and so the number of the age that is the close
KNOWN, KNOWN_BEFORE = range(2)  # a ladder is [AGES + 1, 2]

_MEMORY = 2000.0  # positives
_FEWEST = 4.0  # positives that were known at an age, before anything is learned there
# A ratio starts as if from so many positives.
_PRIOR_POSITIVES, _PRIOR_RATIO = 2.0, 0.7
_GREATEST_SHARE = 0.99  # a later positive must not be infinitely unlikely


@compiled
def observe(ladder: Floats, age: int, was_known: bool, stands_for: float) -> None:
    """A positive that is known as it passes this age."""
    kept = max(0.0, 1 - stands_for / _MEMORY) if ladder[age, KNOWN] > _MEMORY else 1.0
    ladder[age, KNOWN] = ladder[age, KNOWN] * kept + stands_for
    ladder[age, KNOWN_BEFORE] = ladder[age, KNOWN_BEFORE] * kept + stands_for * was_known


@compiled
def share_by(ladder: Floats, age: int) -> float:
    """It is 0 before the first age, and while too few positives have shown it."""
    if age < 0 or ladder[age, KNOWN] < _FEWEST:
        return 0.0
    share, ratio = 1.0, _PRIOR_RATIO
    for later in range(1, len(ladder)):
        # Reports are taken to go on as they did, but a window is chosen to hold most of them.
        prior = _PRIOR_POSITIVES * (max(ratio, _PRIOR_RATIO) if later >= AGES - 1 else ratio)
        ratio = (ladder[later, KNOWN_BEFORE] + prior) / (ladder[later, KNOWN] + _PRIOR_POSITIVES)
        share *= ratio if later > age else 1.0
    return min(share, _GREATEST_SHARE)


def doubt(ladders: Floats) -> None:
    """They were of another window, so let the next positives outweigh them."""
    ladders *= 2 * _FEWEST / ladders[..., KNOWN, None].clip(2 * _FEWEST)

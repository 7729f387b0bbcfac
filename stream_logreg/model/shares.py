"""Learning an event in shares, before its window closes.

Say that a share F of all positives is reported by some age. An event of that age with no label yet
is then a positive with the logit z + log(1 − F). So each share is an ordinary step,
W ← W − η(a − y)x, at that logit and with a weight of its own. The steps are those of the likelihood
of what has been seen of the event, and for fixed W their errors add up to a − y, whatever F was.
"""

from typing import Any, NamedTuple

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.events.batch import AFTER, BEFORE
from stream_logreg.model import ieee


class Share(NamedTuple):
    """What one row teaches one output."""

    label: float  # 0 while none has come
    before: float
    after: float
    offset: float


@compiled
def share_of(label: float, shares: Floats) -> Share:
    before, after = shares[BEFORE], shares[AFTER]
    return Share(label, before, after, ieee.log(1 - before) if 0 < before < after else 0.0)


@compiled
def as_example(share: Any, logit: float) -> tuple[float, float, float]:
    """For a model that gives this logit: the logit, the label and the weight to step with."""
    if share.after == 1:
        return logit + share.offset, share.label, 1.0
    if share.after > 0:
        due = (share.after - share.before) / (1 - share.before)
        return logit + share.offset, 0.0, _weight_of_silence(due, logit + share.offset)
    # A negative weight takes back all that was learned.
    return logit, share.label, -1.0 if share.label else -_weight_of_silence(share.before, logit)


@compiled
def _weight_of_silence(due: float, logit: float) -> float:
    """Of an event with no label, in a span in which this share of positives gets one."""
    a = ieee.sigmoid(logit)
    return due * (1 - a) / (1 - due * a)

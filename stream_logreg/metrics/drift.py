"""A signal that the loss has worsened: Page's cumulative sum, in the form of a bet.

Two gamblers bet, event after event, that the loss will exceed its running mean. While the mean
holds, the bet is at best fair, whatever the loss's distribution: a gambler's wealth then reaches
ALARM_WEALTH less than once in that many events. When the loss has risen, wealth grows fast.
The bold gambler finds a sudden change within dozens of events, and the patient one a slight change.
"""

import math

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import entry_point
from stream_logreg.config.model import LearningSettings

STAKES = (0.5, 0.1)  # the share of its wealth that each gambler bets
ALARM_WEALTH = 1e8
LOSS_CAP = 5.0  # so that one wild event proves nothing
MEMORY = 20_000  # events in the running mean
TOLERATED_RISE = 1.05

_COUNT, _MEAN, _WEALTH = range(3)


class Drift:
    """Watches the log loss, or the mistakes of a model that has no probability, as a mean over the
    outputs. Every labelled event counts alike, because one heavy event is no trend."""

    def __init__(self, settings: LearningSettings) -> None:
        self._logistic = settings.model == "logistic"
        self._shift = math.log(settings.negative_sample_rate)
        self._state = np.zeros(_WEALTH + len(STAKES))

    def add(self, labels: Floats, logits: Floats) -> Indices:
        """Take a batch, and return the rows at which an alarm was raised."""
        alarms = np.empty(len(labels), np.int64)
        # The events seen are the sampled ones, so their own odds are the fair ones to judge by.
        count = _bet(self._state, self._logistic, labels, logits - self._shift, alarms)
        return alarms[:count]


@entry_point
def _bet(state: Floats, logistic: bool, labels: Floats, logits: Floats, alarms: Indices) -> int:
    raised = 0
    for row in range(len(labels)):
        total, outputs = 0.0, 0
        for output in range(labels.shape[1]):
            margin = (2 * labels[row, output] - 1) * logits[row, output]
            if not math.isnan(margin):
                total += min(LOSS_CAP, math.log(1 + math.exp(-margin))) if logistic else margin <= 0
                outputs += 1
        if not outputs:
            continue

        loss, mean = total / outputs, state[_MEAN]
        state[_COUNT] = min(state[_COUNT] + 1, MEMORY)
        state[_MEAN] += (loss - mean) / state[_COUNT]
        # The mean is an estimate, and a poor one when errors are rare: allow for how low it may be.
        doubt = (LOSS_CAP if logistic else 1.0) / state[_COUNT]
        fair_price = TOLERATED_RISE * mean + math.sqrt(doubt * mean) + doubt
        richest = 0.0
        for gambler, stake in enumerate(STAKES):
            wealth = max(1.0, state[_WEALTH + gambler]) * (1 + stake * (loss / fair_price - 1))
            state[_WEALTH + gambler] = wealth
            richest = max(richest, wealth)
        if richest >= ALARM_WEALTH:
            state[:] = 0.0  # the worse loss is the new normal
            alarms[raised] = row
            raised += 1
    return raised

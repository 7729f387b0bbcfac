"""How `auto` mixes its lanes: by their recent loss."""

import math

from stream_logreg.learning.compiled import compiled
from stream_logreg.learning.examples import Floats

SHARES, LOSSES = range(2)
MIXER_ROWS = 2


@compiled
def judge(mixer: Floats, logits: Floats, label: float, weight: float) -> None:
    least = math.inf
    for lane in range(mixer.shape[1]):
        margin = (1 - 2 * label) * logits[lane]
        loss = max(margin, 0.0) + math.log1p(math.exp(-abs(margin)))
        mixer[LOSSES, lane] = 0.9999 * mixer[LOSSES, lane] + weight * loss
        least = min(least, mixer[LOSSES, lane])
    total = 0.0
    for lane in range(mixer.shape[1]):
        mixer[SHARES, lane] = math.exp(0.1 * (least - mixer[LOSSES, lane]))
        total += mixer[SHARES, lane]
    for lane in range(mixer.shape[1]):
        mixer[SHARES, lane] /= total

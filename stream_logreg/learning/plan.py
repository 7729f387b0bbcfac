"""From settings to what the kernel runs: the lanes, and where each keeps its state in a row.

A lane is one set of weights with one rule for its step size. A named optimizer is a single lane;
`auto` is several, whose logits are mixed. A slot's row holds

    scaling statistics | for each output: a weight for each lane, then what the rules remember

and is all zeros until the slot is learned.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.learning.scaling import SCALING_COLUMNS
from stream_logreg.settings import LearningSettings

LOGISTIC, PERCEPTRON, ADALINE = range(3)
MODELS = {"logistic": LOGISTIC, "perceptron": PERCEPTRON, "adaline": ADALINE}

SGD, ADAGRAD, FTRL, BAYES = range(4)
RULES = {"sgd": SGD, "adagrad": ADAGRAD, "ftrl": FTRL, "bayes": BAYES}
MEMORY_COLUMNS = {"sgd": 0, "adagrad": 1, "ftrl": 2, "bayes": 1}
DEFAULT_RATES = {"sgd": 0.01, "adagrad": 0.1, "ftrl": 0.1}


class Lane(NamedTuple):
    rule: str
    rate: float

    @property
    def name(self) -> str:
        return f"{self.rule}_{self.rate:g}"


AUTO_LANES = (
    *(Lane("sgd", rate) for rate in (0.01, 0.05, 0.25, 1.25)),
    *(Lane("adagrad", rate) for rate in (0.03, 0.1, 0.3, 1.0)),
)

LANE_RECORD = np.dtype([("rule", np.int64), ("rate", np.float64), ("memory", np.int64)])


class Plan(NamedTuple):
    model: int
    lanes: NDArray[Any]  # of LANE_RECORD; `memory` is a column within an output's block
    auto: bool  # weights are taken relative to their mean
    mixed: bool  # several lanes, each added to the running base rate's logit
    scale: bool
    l1: float
    l2: float
    batch_size: int
    offset: float  # what a single lane says before it has learned anything
    sampling_shift: float  # from the logit of the sampled stream to that of the whole one
    prior_positives: float  # imagined events from which the base rate starts
    prior_negatives: float
    first_block: int  # the column at which the first output's block starts
    block_width: int
    gradients: int  # within a block: a mini-batch's sum for each lane, then its count of events


def choose_lanes(settings: LearningSettings) -> tuple[Lane, ...]:
    if settings.optimizer != "auto":
        rate = settings.learning_rate or DEFAULT_RATES[settings.optimizer]
        return (Lane(settings.optimizer, float(rate)),)
    if settings.model == "perceptron":
        return (Lane("sgd", 1.0),)
    if settings.model == "adaline":
        return (Lane("adagrad", 0.1),)
    return AUTO_LANES


@lru_cache(maxsize=64)
def make_plan(settings: LearningSettings) -> Plan:
    lanes = choose_lanes(settings)
    records = np.zeros(len(lanes), LANE_RECORD)
    column = len(lanes)
    for index, lane in enumerate(lanes):
        records[index] = RULES[lane.rule], lane.rate, column
        column += MEMORY_COLUMNS[lane.rule]
    records.flags.writeable = False

    positives = negatives = 0.5
    offset = 0.0
    if settings.prior is not None:
        odds = settings.prior / (1 - settings.prior) / settings.negative_sample_rate
        # The prior is worth as many events as hold one of the rarer class.
        positives, negatives = max(1.0, odds), max(1.0, 1 / odds)
        offset = 2 * settings.prior - 1 if settings.model == "adaline" else math.log(odds)

    return Plan(
        model=MODELS[settings.model],
        lanes=records,
        auto=settings.optimizer == "auto" and settings.model != "perceptron",
        mixed=len(lanes) > 1,
        scale=settings.scale,
        l1=float(settings.l1),
        l2=float(settings.l2),
        batch_size=settings.batch_size,
        offset=offset,
        sampling_shift=math.log(settings.negative_sample_rate),
        prior_positives=positives,
        prior_negatives=negatives,
        first_block=SCALING_COLUMNS if settings.scale else 0,
        block_width=column + (len(lanes) + 1 if settings.batch_size > 1 else 0),
        gradients=column,
    )

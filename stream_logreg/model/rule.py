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

from stream_logreg.config.model import LearningSettings
from stream_logreg.features.scaling import SCALING_COLUMNS

LOGISTIC, PERCEPTRON, ADALINE = range(3)
MODELS = {"logistic": LOGISTIC, "perceptron": PERCEPTRON, "adaline": ADALINE}

SGD, ADAGRAD, FTRL, BAYES = range(4)
RULES = {"sgd": SGD, "adagrad": ADAGRAD, "ftrl": FTRL, "bayes": BAYES}
MEMORY_COLUMNS = {"sgd": 0, "adagrad": 1, "ftrl": 2, "bayes": 1}
DEFAULT_RATES = {"sgd": 0.01, "adagrad": 0.1, "ftrl": 0.1}


class Lane(NamedTuple):
    name: str
    rule: str
    rate: float  # η; for bayes, a weight's variance before it is learned, which is its first η
    drift: float = 0.0  # for bayes: the share of its certainty that a weight loses at each use


AUTO_LANES = (
    Lane("sgd", "sgd", 0.1),  # slow drift; also the lane that river can check
    Lane("cautious", "bayes", 0.1, drift=1e-5),  # many features, each of which says little
    Lane("bold", "bayes", 2.0),  # strong features, and rare ones
    Lane("tracking", "bayes", 0.5, drift=0.03),  # a concept that moves fast
)
# The Bayesian rule is for one event at a time. A mean gradient is steadier, and bears larger rates.
AUTO_BATCH_LANES = (
    Lane("sgd", "sgd", 0.05),
    Lane("fast_sgd", "sgd", 0.5),
    Lane("adagrad", "adagrad", 0.2),
    Lane("fast_adagrad", "adagrad", 1.0),
)
# In `auto`, no SGD step moves its own event's logit by more than this for each unit of error.
LONGEST_REACH = 4.0

LANE_RECORD = np.dtype(
    [
        ("rule", np.int64),
        ("rate", np.float64),
        ("drift", np.float64),
        ("memory", np.int64),  # a column within an output's block
    ]
)


class Plan(NamedTuple):
    model: int
    lanes: NDArray[Any]  # of LANE_RECORD
    auto: bool  # event weights are taken relative to their mean, and the intercept's η adapts
    mixed: bool  # there are several lanes
    scale: bool
    l1: float
    l2: float
    batch_size: int
    offset: float  # what a lane says before it has learned anything
    sampling_shift: float  # from the logit of the sampled stream to that of the whole one
    prior_positives: float  # imagined events from which the base rate starts
    prior_negatives: float
    first_block: int  # the column at which the first output's block starts
    block_width: int
    gradients: int  # within a block: a mini-batch's sum for each lane, then its count of events


def choose_lanes(settings: LearningSettings) -> tuple[Lane, ...]:
    optimizer, batched = settings.optimizer, settings.batch_size > 1
    if optimizer != "auto":
        return (Lane(optimizer, optimizer, settings.learning_rate or DEFAULT_RATES[optimizer]),)
    if settings.model == "perceptron":
        return (Lane("sgd", "sgd", 1.0),)
    if settings.model == "adaline":
        # Neither can diverge: AdaGrad's step is bounded, and the Bayesian one never overshoots.
        return (Lane("adagrad", "adagrad", 0.1) if batched else Lane("bayes", "bayes", 0.1, 1e-4),)
    return AUTO_BATCH_LANES if batched else AUTO_LANES


@lru_cache(maxsize=64)
def make_plan(settings: LearningSettings) -> Plan:
    lanes = choose_lanes(settings)
    records = np.zeros(len(lanes), LANE_RECORD)
    column = len(lanes)
    for index, lane in enumerate(lanes):
        records[index] = RULES[lane.rule], lane.rate, lane.drift, column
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

"""Where a model's numbers are. Nothing else computes a column.

The table has a row for each feature, which is all zeros until the feature is learned. It holds

    scaling statistics | for each output: each lane's weight, then what the optimizers remember

Where features are derived the statistics are kept apart, and one column counts the row's uses.
"""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.config.model import LearningSettings
from stream_logreg.features import scaling
from stream_logreg.model import ieee
from stream_logreg.model.rule import Rule

Rows = NDArray[np.uint64]  # unsigned, which spares a test for a negative index at every use

LOGISTIC, PERCEPTRON, ADALINE = range(3)
MODELS = ["logistic", "perceptron", "adaline"]
SGD, ADAGRAD, FTRL, BAYES = range(4)
_MEMORY = {"sgd": [], "adagrad": ["squares"], "ftrl": ["squares", "sums"], "bayes": ["certainty"]}

# A lane of one output, and its columns. The last two are for mini-batches.
_COLUMNS = [(name, "u8") for name in ("weight", "memory", "gradient", "batch_events")]
_LANE = np.dtype(
    [
        ("optimizer", "i8"),
        ("rate", "f8"),
        ("drift", "f8"),
        ("growth", "f8"),
        ("is_plain", "i8"),
        *_COLUMNS,
    ]
)
LaneRecord = Any


class Plan(NamedTuple):
    """Settings and rule, as compiled code takes them."""

    model: int
    lanes: NDArray[LaneRecord]  # [outputs, lanes]
    auto: bool  # event weights are taken relative to their mean, and the intercept's η adapts
    bounds_weights: bool
    mixed: bool  # there are several lanes
    scale: bool
    derives: bool
    l1: float
    l2: float
    batch_size: int
    offset: float  # a lane's logit before it has learned anything
    sampling_shift: float  # from the logit of the sampled stream to that of the whole one
    prior_positives: float  # imagined events from which the base rate starts
    prior_negatives: float
    # The rule's constants
    scaled_limit: float
    max_sgd_move: float
    intercept_variance: float
    mixer_variance: float
    mixer_drift: float
    wild_logit: float


USES = 0  # a column
STEP, ROWS_USED, EVENTS_IN_BATCH = range(3)
POSITIVE_WEIGHT, NEGATIVE_WEIGHT, LABELS = range(3)


class Parameters(NamedTuple):
    """All that a model has learned."""

    table: Floats  # [rows, columns]
    counters: Indices  # STEP, ROWS_USED, EVENTS_IN_BATCH
    totals: Floats  # for each output: POSITIVE_WEIGHT, NEGATIVE_WEIGHT, LABELS
    mixers: Floats  # for each output: see mixer.py


class Forecasts(NamedTuple):
    """What a model said of some events, before it learned from them."""

    logits: Floats  # [events, outputs]: W·x + b, as it is served
    baseline_logits: Floats  # [events, outputs]: of the running base rate
    lane_logits: Floats  # [events, outputs, lanes]
    steps: Indices  # how many events it had learned

    @classmethod
    def zeros(cls, events: int, outputs: int, lanes: int) -> Self:
        shapes = (events, outputs), (events, outputs), (events, outputs, lanes)
        logits, baseline_logits, lane_logits = map(np.zeros, shapes)
        return cls(logits, baseline_logits, lane_logits, np.zeros(events, np.int64))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]


class Vector(NamedTuple):
    """One event's x: the intercept, then its features."""

    rows: Rows
    values: Floats


class Scratch(NamedTuple):
    """Working memory, which is not saved."""

    batch: Vector  # a mini-batch's gradient
    forecast: Forecasts  # for the event in hand, as the model is now
    mixing: Floats  # [2, lanes + 1]
    batch_rows: Rows  # [rows, outputs]: those with a gradient that awaits its mini-batch's end
    batch_sizes: Indices  # how many of them, for each output


@lru_cache(maxsize=64)
def lay_out(
    settings: LearningSettings, rule: Rule, outputs: int, derives: bool
) -> tuple[Plan, list[str]]:
    """The plan, and the name of each of the table's columns."""
    columns = ["uses"] if derives else list(scaling.COLUMNS) if settings.scale else []

    def add(*names: str) -> int:
        columns.extend(names)
        return len(columns) - len(names)

    lanes = np.zeros((outputs, len(rule.lanes)), _LANE)
    lanes[["optimizer", "rate", "drift", "growth", "is_plain"]] = [
        (list(_MEMORY).index(lane.optimizer), lane.rate, lane.drift, lane.growth, lane.is_plain)
        for lane in rule.lanes
    ]
    for output, own in enumerate(lanes):
        named = {f"{output}/{lane.name}": _MEMORY[lane.optimizer] for lane in rule.lanes}
        own["weight"] = [add(f"{lane}/weight") for lane in named]
        own["memory"] = [add(*(f"{lane}/{each}" for each in named[lane])) for lane in named]
        if settings.batch_size > 1:
            own["gradient"] = [add(f"{lane}/gradient") for lane in named]
            own["batch_events"] = add(f"{output}/batch_events")
    lanes.flags.writeable = False

    positives = negatives = 0.5
    offset = 0.0
    if settings.prior is not None:
        odds = settings.prior / (1 - settings.prior) / settings.negative_sample_rate
        # The prior is worth as many events as hold one of the rarer class.
        positives, negatives = max(1.0, odds), max(1.0, 1 / odds)
        offset = 2 * settings.prior - 1 if settings.model == "adaline" else ieee.log(odds)
    plan = Plan(
        model=MODELS.index(settings.model),
        lanes=lanes,
        auto=settings.optimizer == "auto" and settings.model != "perceptron",
        bounds_weights=settings.optimizer == "auto",
        mixed=len(rule.lanes) > 1,
        scale=settings.scale,
        derives=derives,
        l1=float(settings.l1),
        l2=float(settings.l2),
        batch_size=settings.batch_size,
        offset=offset,
        sampling_shift=ieee.log(float(settings.negative_sample_rate)),
        prior_positives=positives,
        prior_negatives=negatives,
        **structs.asdict(rule.constants),
    )
    return plan, columns

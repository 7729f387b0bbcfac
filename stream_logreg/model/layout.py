"""Where a model's numbers are. Nothing else computes a column.

The table has a row for each feature, which is all zeros until the feature is learned. It holds

    scaling statistics | for each output: its lanes' weights, and what their optimizers remember

Where features are derived the statistics are kept apart, and one column counts the row's uses.

Bayesian lanes, and the SGD lanes beside them, learn in packs of four that see the same features.
A pack is four weights and then four certainties, and the processor takes each four at once. Places
that no lane takes are spare, and stay 0. An SGD lane comes first and has no certainty, so the four
then start at the last weight.
"""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices, Rows
from stream_logreg.config.model import LearningSettings
from stream_logreg.features import scaling
from stream_logreg.model import ieee
from stream_logreg.model.rule import Lane, Rule
from stream_logreg.simd import WIDTH

TableRows = NDArray[np.uint64]  # unsigned, which spares a test for a negative index at every use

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
        ("recentring", "f8"),
        ("is_plain", "i8"),
        ("is_packed", "i8"),
        ("place", "u8"),  # among those of all the output's packs
        *_COLUMNS,
    ]
)
_QUADS = [(name, "f8", WIDTH) for name in ("is_bayes", "rate", "intercept_rate", "growth", "kept")]
_PACK = np.dtype([*_QUADS, ("is_plain", "i8"), ("place", "u8"), *_COLUMNS[:2]])
LaneRecord = Any
PackRecord = Any
_SPARE = "spare"


class Plan(NamedTuple):
    """Settings and rule, as compiled code takes them."""

    model: int
    lanes: NDArray[LaneRecord]  # [outputs, lanes]
    packs: NDArray[PackRecord]  # [outputs, packs]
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
    staleness_power: int


USES = 0  # a column
# The last is of the events that have taught a share, and have not been learned to the end.
STEP, ROWS_USED, EVENTS_IN_BATCH, UNFINISHED = range(4)
POSITIVE_WEIGHT, NEGATIVE_WEIGHT, LABELS, DEBT, RUN, RUN_WEIGHT, TOTALS = range(7)


class Parameters(NamedTuple):
    """All that a model has learned."""

    table: Floats  # [rows, columns]
    counters: Indices  # STEP, ROWS_USED, EVENTS_IN_BATCH, UNFINISHED
    totals: Floats  # [outputs, TOTALS]: see totals.py
    mixers: Floats  # for each output: see mixer.py


class Forecasts(NamedTuple):
    """What a model said of some events, before it learned from them."""

    logits: Floats  # [events, outputs]: W·x + b, as it is served
    baseline_logits: Floats  # [events, outputs]: of the running base rate
    lane_logits: Floats  # [events, outputs, lanes]
    steps: Indices  # how many events it had learned
    unfinished: Indices  # and how many more in part

    @classmethod
    def zeros(cls, events: int, outputs: int, lanes: int) -> Self:
        shapes = (events, outputs), (events, outputs), (events, outputs, lanes)
        logits, baseline_logits, lane_logits = map(np.zeros, shapes)
        steps, unfinished = np.zeros((2, events), np.int64)
        return cls(logits, baseline_logits, lane_logits, steps, unfinished)

    def take(self, rows: Rows) -> Self:
        return type(self)._make([each[rows] for each in self])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]


class Vector(NamedTuple):
    """One event's x: the intercept, then its features."""

    rows: TableRows
    values: Floats


class Terms(NamedTuple):
    """What each feature adds to its event's logit, for the reasons."""

    of_entries: Floats  # [entries, outputs]
    # A new value has no entry. For each call of the loop: the first entry of each one's event and
    # a row of its field, as [new values, 2], and its terms.
    of_new: list[tuple[Indices, Floats]]

    @classmethod
    def blank(cls, entries: int, outputs: int) -> Self:
        return cls(np.zeros((entries, outputs)), [])


class Scratch(NamedTuple):
    """Working memory, which is not saved."""

    batch: Vector  # a mini-batch's gradient
    forecast: Forecasts  # for the event in hand, as the model is now
    mixing: Floats  # [2, lanes + 1]
    batch_rows: TableRows  # [rows, outputs]: those with a gradient that awaits its mini-batch's end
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
    lanes[["optimizer", "rate", "drift", "recentring", "is_plain"]] = [
        (list(_MEMORY).index(lane.optimizer), lane.rate, lane.drift, lane.recentring, lane.is_plain)
        for lane in rule.lanes
    ]
    groups = _groups_of(rule.lanes)
    packs = np.zeros((outputs, len(groups)), _PACK)
    for output, own in enumerate(lanes):
        for number, (pack, group) in enumerate(zip(packs[output], groups, strict=True)):
            members = [rule.lanes[at] for at in group]
            _fill_pack(pack, members, rule.constants.intercept_variance)
            names = [f"{output}/{lane.name}" for lane in members]
            names += [f"{_SPARE}/{output}/{number}/{at}" for at in range(len(group), WIDTH)]
            pack["place"], skipped = number * WIDTH, int(members[0].optimizer == "sgd")
            pack["weight"] = add(*(f"{name}/weight" for name in names))
            pack["memory"] = add(*(f"{name}/certainty" for name in names[skipped:])) - skipped
            for column in ("weight", "memory", "place"):
                own[column][group] = int(pack[column]) + np.arange(len(group))
            own["is_packed"][group] = True
        rest = np.flatnonzero(own["is_packed"] == 0)
        named = {
            f"{output}/{rule.lanes[at].name}": _MEMORY[rule.lanes[at].optimizer] for at in rest
        }
        own["weight"][rest] = [add(f"{lane}/weight") for lane in named]
        own["memory"][rest] = [add(*(f"{lane}/{each}" for each in named[lane])) for lane in named]
        if settings.batch_size > 1:
            own["gradient"] = [add(f"{lane}/gradient") for lane in named]
            own["batch_events"] = add(f"{output}/batch_events")
    lanes.flags.writeable = packs.flags.writeable = False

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
        packs=packs,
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


def without_spares(table: Floats, columns: list[str]) -> Floats:
    return table.compress([not name.startswith(_SPARE) for name in columns], axis=1)


def _groups_of(lanes: tuple[Lane, ...]) -> list[list[int]]:
    """For each pack, the indices of its lanes."""
    groups: list[list[int]] = []
    kinds = ("sgd", "bayes") if any(lane.optimizer == "bayes" for lane in lanes) else ()
    for is_plain in (False, True):
        alike = [at for at, lane in enumerate(lanes) if lane.is_plain == is_plain]
        members = [at for kind in kinds for at in alike if lanes[at].optimizer == kind]
        groups += [members[at : at + WIDTH] for at in range(0, len(members), WIDTH)]
    return groups


def _fill_pack(pack: PackRecord, lanes: list[Lane], intercept_variance: float) -> None:
    """An SGD lane has an η of 1 here, since its own is the same for every weight."""
    pack["is_plain"] = lanes[0].is_plain
    for place, lane in enumerate(lanes):
        is_bayes = pack["is_bayes"][place] = lane.optimizer == "bayes"
        pack["rate"][place] = lane.rate if is_bayes else 1.0
        pack["intercept_rate"][place] = intercept_variance if is_bayes else 1.0
        pack["growth"][place], pack["kept"][place] = lane.growth, 1 - lane.drift

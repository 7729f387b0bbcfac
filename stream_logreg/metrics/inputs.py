"""The events that are scored now, against those that the model learned on. It needs no label.

The reference is drawn from the model alone, so every instance has the same one, also after a
restart. Only a bounded sample of events is read, and only a bounded number of fields.
"""

import math
import random
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_logreg.clock import Clock
from stream_logreg.events.event import MAX_VALUE
from stream_logreg.events.flatten import CROSS_MARK
from stream_logreg.features import scaling
from stream_logreg.features.examples import Batch
from stream_logreg.features.presence import values_in
from stream_logreg.features.vocabulary import CrossName
from stream_logreg.metrics import catalogue
from stream_logreg.metrics.readings import Readings
from stream_logreg.model.layout import NEGATIVE_WEIGHT, POSITIVE_WEIGHT, USES
from stream_logreg.model.model import Model

MAX_FIELDS = 50
FEWEST_LEARNED = 500  # events; a younger model is no reference
SAMPLES_PER_S = 20
FARTHEST = 20.0  # in standard deviations: no value counts for more, so outliers move no mean
SIDES = ("above", "below")
_MOST_SAVED_SAMPLES = 500  # for input that comes in bursts
_SAMPLE_BYTES = 2000  # a larger event counts as several
_STRONGEST_SLOTS = 2000
# The reference is drawn anew after this long, or so many times what that took.
_MIN_PAUSE_S, _PAUSE_FACTOR = 10.0, 500


class Scale(NamedTuple):
    """Of a number, as the model has learned it."""

    mean: float
    deviation: float
    log_mean: float | None = None  # of the log₂ of its positive values
    stand_in: float | None = None


class Reference(NamedTuple):
    influence: float
    presence: float | None
    scale: Scale | None


def references_of(model: Model) -> dict[str, Reference]:
    """For the most influential fields, in that order."""
    if model.step < FEWEST_LEARNED:
        return {}
    weights, shares = model.served().weights, model.presence.shares()
    strengths = (weights**2).sum(axis=1) * (model.table[1:, USES] if model.deriver else 1)
    count = min(len(strengths), _STRONGEST_SLOTS)
    by_field: dict[str, float] = dict.fromkeys(shares, 0.0)
    for slot in np.argpartition(-strengths, count - 1)[:count].tolist() if count else ():
        name = model.vocabulary.name(slot)
        members = name.members if isinstance(name, CrossName) else [name]
        named = [each.field for each in members if isinstance(each.field, str)]
        fields = [field for each in named for field in each.split(CROSS_MARK)]
        for field in fields:
            by_field[field] = by_field.get(field, 0.0) + float(strengths[slot]) / len(fields)

    total = sum(by_field.values()) or 1.0
    own = (field for field in by_field if CROSS_MARK not in field)
    fields = sorted(own, key=lambda each: (-by_field[each], each))[:MAX_FIELDS]
    return {
        field: Reference(by_field[field] / total, shares.get(field), scale)
        for field, scale in zip(fields, _scales_of(model, fields), strict=True)
    }


def _scales_of(model: Model, fields: list[str]) -> Iterator[Scale | None]:
    slots = list(map(model.vocabulary.slot, fields))
    if model.deriver:
        saved = model.deriver.save()
        wanted = np.isin(saved["number_slots"], slots)
        rows = dict(zip(saved["number_slots"][wanted], saved["profiles"][wanted], strict=True))
    else:
        rows = {slot: model.table[slot + 1] for slot in slots if slot >= 0 and model.plan.scale}
    for slot in slots:
        if slot not in rows or rows[slot][scaling.VARIANCE] <= scaling.SMALLEST_VARIANCE:
            yield None
            continue
        scale = Scale(float(rows[slot][scaling.MEAN]), math.sqrt(rows[slot][scaling.VARIANCE]))
        if not model.deriver:
            yield scale
            continue
        known = model.deriver.describe(slot)
        log_mean = known["log_center"] if known["log_factor"] else None
        # A clock or a row number is expected to move, and a flag to be set for a season.
        may_move = known["trends"] or (scale.mean > 0 and log_mean is None)
        yield None if may_move else scale._replace(log_mean=log_mean, stand_in=known["stand_in"])


def base_rates(model: Model) -> list[float | None]:
    """For each output. Where negatives are sampled, it is the whole stream's, as scores are."""
    kept = model.settings.negative_sample_rate
    weights = model.parameters.totals[:, [POSITIVE_WEIGHT, NEGATIVE_WEIGHT]].tolist()
    is_known = model.step >= FEWEST_LEARNED
    return [yes / (yes + no / kept) if is_known and yes and no else None for yes, no in weights]


class _SignedSums:
    """A count and a sum of sizes for each side, since Prometheus takes any fall for a restart."""

    def __init__(self) -> None:
        self.by_side = {side: [0.0, 0.0] for side in SIDES}

    def add(self, value: float) -> None:
        sums = self.by_side[SIDES[value < 0]]
        sums[0] += 1
        sums[1] += abs(value)


class InputWatch:
    """Hold the readings' lock over each call."""

    def __init__(self, readings: Readings, clock: Clock) -> None:
        self._readings, self._clock = readings, clock
        self._references: dict[str, Reference] = {}
        # By field: the events and those that had it; its levels; its sizes.
        self._sums: dict[str, tuple[list[int], _SignedSums, _SignedSums]] = {}
        self._model: weakref.ref[Model] | None = None
        self._step, self._due_s = 0, 0.0
        self._allowance, self._allowed_s = float(SAMPLES_PER_S), clock.monotonic_s()
        self._random = random.Random(0)

    def follow(self, model: Model) -> None:
        """Call it whenever the model may have changed, on the thread that changes it."""
        now_s = self._clock.monotonic_s()
        is_same = self._model is not None and self._model() is model
        is_settled = now_s < self._due_s and self._step >= FEWEST_LEARNED
        if is_same and (is_settled or model.step == self._step):
            return
        references = references_of(model)
        self._due_s = now_s + max(_MIN_PAUSE_S, _PAUSE_FACTOR * (self._clock.monotonic_s() - now_s))
        self._model, self._step = weakref.ref(model), model.step
        self._references = references
        self._sums = {
            field: self._sums.get(field) or ([0, 0], _SignedSums(), _SignedSums())
            for field in references
        }

    def sample(self, batch: Batch) -> None:
        """Of the events that were scored: one that has waited for its label is old by now."""
        now_s = self._clock.monotonic_s()
        earned, self._allowed_s = (now_s - self._allowed_s) * SAMPLES_PER_S, now_s
        self._allowance = min(self._allowance + earned, _MOST_SAVED_SAMPLES)
        # Several at a time cost less each, since this code is then in the processor's cache.
        if self._allowance < SAMPLES_PER_S / 2 or not self._references:
            return
        rows = np.flatnonzero(batch.scored)
        for place in self._random.sample(range(len(rows)), min(len(rows), int(self._allowance))):
            packed = batch.events[rows[place]].features or b""
            self._add(values_in(packed))
            self._allowance -= max(1, len(packed) / _SAMPLE_BYTES)
            if self._allowance < 1:
                break

    def _add(self, values: dict[str, Any]) -> None:
        for field, (_, _, scale) in self._references.items():
            (presence, levels, sizes), value = self._sums[field], values.get(field)
            presence[0] += 1
            presence[1] += value is not None
            if scale and (number := _number(value)) is not None and number != scale.stand_in:
                level = (number - scale.mean) / scale.deviation
                levels.add(max(-FARTHEST, min(level, FARTHEST)))
                if number > 0 and scale.log_mean is not None:
                    sizes.add(_rough_log(number) - scale.log_mean)

    def show(self) -> None:
        show = self._readings.set
        for metric in catalogue.INPUTS:
            self._readings.clear(metric.name)
        for field, (influence, learned, scale) in self._references.items():
            presence, levels, sizes = self._sums[field]
            show("field_influence", influence, field)
            show("field_learned_presence", learned, field)
            show("field_presence", tuple(presence), field)
            for side in SIDES if scale else ():
                show("field_level", tuple(levels.by_side[side]), field, side)
                if scale and scale.log_mean is not None:
                    show("field_log2_size", tuple(sizes.by_side[side]), field, side)


def _rough_log(number: float) -> float:
    """log₂ as a profile takes it: linear between powers of two."""
    fraction, exponent = math.frexp(number)
    return exponent + 2 * fraction - 2


def _number(value: object) -> float | None:
    """The model reads a number in quotes too."""
    try:
        number = float(value) if isinstance(value, float | bool | str) else math.nan
    except ValueError:
        return None
    return number if abs(number) <= MAX_VALUE else None

"""The events that are scored now, against those that the model learned on. It needs no label.

The reference is drawn from the model alone, so every instance has the same one, also after a
restart. Only a bounded sample of events is read, and only a bounded number of fields.
"""

import math
import random
import weakref
from typing import Any, NamedTuple

import numpy as np

from stream_logreg.clock import Clock
from stream_logreg.events.batch import Batch
from stream_logreg.events.packed import CROSS_MARK
from stream_logreg.features import scaling
from stream_logreg.features.derived.deriver import Scale
from stream_logreg.features.presence import Tally, log2_size, values_in
from stream_logreg.features.vocabulary import CrossName
from stream_logreg.metrics import catalogue
from stream_logreg.metrics.readings import Readings
from stream_logreg.model.layout import NEGATIVE_WEIGHT, POSITIVE_WEIGHT, USES
from stream_logreg.model.model import Model

MAX_WATCHED_FIELDS = 50
MIN_LEARNED = 500  # events; a younger model is no reference
SAMPLES_PER_S = 20
MAX_LEVEL = 20.0  # in standard deviations: no value counts for more, so outliers move no mean
SIDES = ("above", "below")
_MAX_SAVED_SAMPLES = 500  # for input that comes in bursts
_SAMPLE_BYTES = 2000  # a larger event counts as several
_STRONGEST_SLOTS = 2000
# The reference is drawn anew after this long, or so many times what that took.
_MIN_PAUSE_S, _PAUSE_FACTOR = 10.0, 500


class FieldReference(NamedTuple):
    influence: float
    presence: float | None
    tally: Tally
    scale: Scale | None


def references_of(model: Model) -> dict[str, FieldReference]:
    """For the most influential fields, in that order."""
    if model.age < MIN_LEARNED:
        return {}
    weights, shares = model.served().weights, model.presence.shares()
    strengths = (weights**2).sum(axis=1) * (model.table[1:, USES] if model.deriver else 1)
    count = min(len(strengths), _STRONGEST_SLOTS)
    by_field = {field: 0.0 for field in shares if _parts(model, field) == [field]}
    for slot in np.argpartition(-strengths, count - 1)[:count].tolist() if count else ():
        name = model.vocabulary.name(slot)
        members = name.members if isinstance(name, CrossName) else [name]
        fields = [field for each in members for field in _parts(model, each.field)]
        for field in fields:
            by_field[field] = by_field.get(field, 0.0) + float(strengths[slot]) / len(fields)

    total, references = sum(by_field.values()) or 1.0, {}
    for field in sorted(by_field, key=lambda each: (-by_field[each], each))[:MAX_WATCHED_FIELDS]:
        tally = model.presence.tallies[field] if field in shares else Tally()
        scale = _scale_of(model, field, tally)
        references[field] = FieldReference(by_field[field] / total, shares.get(field), tally, scale)
    return references


def _parts(model: Model, field: str | int) -> list[str]:
    """Where a model does not derive, a cross is a field that is named after others."""
    if isinstance(field, int):
        return []
    parts = field.split(CROSS_MARK)
    is_cross = not model.deriver and all(part in model.presence.tallies for part in parts)
    return parts if is_cross else [field]


def _scale_of(model: Model, field: str, tally: Tally) -> Scale | None:
    slot = model.vocabulary.slot(field)
    if model.deriver:
        scale = model.deriver.steady_scale(slot)
        # The sample is rougher than a profile, and would count a stand-in as a size.
        if scale and scale.log_mean is None and scale.stand_in is None:
            return scale._replace(log_mean=tally.log_mean)
        return scale
    if slot < 0 or not model.plan.scale:
        return None
    mean, variance = model.table[slot + 1, [scaling.MEAN, scaling.VARIANCE]].tolist()
    return Scale(mean, math.sqrt(variance)) if variance > scaling.SMALLEST_VARIANCE else None


def base_rates(model: Model) -> list[float | None]:
    """For each output. Where negatives are sampled, it is the whole stream's, as scores are."""
    kept = model.settings.negative_sample_rate
    weights = model.parameters.totals[:, [POSITIVE_WEIGHT, NEGATIVE_WEIGHT]].tolist()
    is_known = model.age >= MIN_LEARNED
    return [yes / (yes + no / kept) if is_known and yes and no else None for yes, no in weights]


class _Summary:
    def __init__(self) -> None:
        self.count, self.total = 0, 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value


class _Sums:
    """Of one field. Each side has its own, since Prometheus takes any fall for a restart."""

    def __init__(self) -> None:
        self.presence = _Summary()
        self.levels = {side: _Summary() for side in SIDES}
        self.sizes = {side: _Summary() for side in SIDES}

    def add(self, value: Any, reference: FieldReference) -> None:
        self.presence.add(reference.tally.counts(value))
        if (scale := reference.scale) and type(value) is float and value != scale.stand_in:
            level = (value - scale.mean) / scale.deviation
            self.levels[SIDES[level < 0]].add(min(abs(level), MAX_LEVEL))
            if value and scale.log_mean is not None:
                doublings = log2_size(value) - scale.log_mean
                self.sizes[SIDES[doublings < 0]].add(abs(doublings))


class InputWatch:
    """Hold the readings' lock over each call."""

    def __init__(self, readings: Readings, clock: Clock) -> None:
        self._readings, self._clock = readings, clock
        self._references: dict[str, FieldReference] = {}
        self._sums: dict[str, _Sums] = {}
        self._model: weakref.ref[Model] | None = None
        self._step, self._due_s = 0, 0.0
        self._allowance, self._allowed_s = float(SAMPLES_PER_S), clock.monotonic_s()
        self._random = random.Random(0)

    def follow(self, model: Model) -> None:
        """Call it whenever the model may have changed, on the thread that changes it."""
        now_s = self._clock.monotonic_s()
        is_same = self._model is not None and self._model() is model
        is_settled = now_s < self._due_s and self._step >= MIN_LEARNED
        if is_same and (is_settled or model.age == self._step):
            return
        references = references_of(model)
        self._due_s = now_s + max(_MIN_PAUSE_S, _PAUSE_FACTOR * (self._clock.monotonic_s() - now_s))
        self._model, self._step = weakref.ref(model), model.age
        self._references = references
        self._sums = {field: self._sums.get(field) or _Sums() for field in references}

    def sample(self, batch: Batch) -> None:
        """Of the events that were scored: one that has waited for its label is old by now."""
        now_s = self._clock.monotonic_s()
        earned, self._allowed_s = (now_s - self._allowed_s) * SAMPLES_PER_S, now_s
        self._allowance = min(self._allowance + earned, _MAX_SAVED_SAMPLES)
        # Several at a time cost less each, since this code is then in the processor's cache.
        if self._allowance < SAMPLES_PER_S / 2 or not self._references:
            return
        rows = np.flatnonzero(batch.scored)
        for place in self._random.sample(range(len(rows)), min(len(rows), int(self._allowance))):
            packed = batch.features[rows[place], 0]
            values = values_in(packed)
            for field, reference in self._references.items():
                self._sums[field].add(values.get(field), reference)
            self._allowance -= max(1, len(packed) / _SAMPLE_BYTES)
            if self._allowance < 1:
                break

    def show(self) -> None:
        def summarize(name: str, summary: _Summary, *labels: str) -> None:
            self._readings.set(name, (summary.count, summary.total), *labels)

        for metric in catalogue.INPUTS:
            self._readings.clear(metric.name)
        for field, (influence, learned, _, scale) in self._references.items():
            sums = self._sums[field]
            self._readings.set("field_influence", influence, field)
            self._readings.set("field_learned_presence", learned, field)
            summarize("field_presence", sums.presence, field)
            for side in SIDES if scale else ():
                summarize("field_level", sums.levels[side], field, side)
                if scale and scale.log_mean is not None:
                    summarize("field_log2_size", sums.sizes[side], field, side)

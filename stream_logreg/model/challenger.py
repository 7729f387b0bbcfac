"""A model that learns beside the published one, and how the two have done since it joined."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import entry_point
from stream_logreg.config.model import EventSettings, JoinSettings, ModelSettings
from stream_logreg.events.batch import LEARN, WAIT, Batch
from stream_logreg.model import losses
from stream_logreg.model.layout import Forecasts
from stream_logreg.model.model import Model, SavedModel
from stream_logreg.model.timeline import (
    WEIGHT,
    Difference,
    SavedTimeline,
    Timeline,
    column,
    difference_of,
    mean_of,
)

MAX_CHALLENGERS = 8
# The columns of its timeline, after the count and the weight.
LOSS, ERRORS, PUBLISHED_LOSS, PUBLISHED_ERRORS, _COLUMNS = range(2, 7)
_LARGEST_TERM = 1e100  # so that sums of squares stay finite


class SavedChallenger(Struct, forbid_unknown_fields=True):
    event_settings: EventSettings
    model: SavedModel
    since_ms: int
    unjudged: list[int]
    timeline: SavedTimeline


class Standing(NamedTuple):
    """Since it joined. Models that have different losses go by their error rates."""

    by_errors: bool
    value: float
    published_value: float
    difference: Difference


class Challenger:
    def __init__(
        self, settings: ModelSettings, model: Model, since_ms: int, unjudged: Iterable[int] = ()
    ) -> None:
        self.settings = settings
        self.model = model
        self.since_ms = since_ms
        # Tickets of events that were scored before it joined. It learns from them all the same.
        self.unjudged = set(unjudged)
        self.timeline = Timeline(model.outputs, _COLUMNS)

    def judge(
        self, batch: Batch, forecasts: Forecasts, published: Model, published_logits: Floats
    ) -> Floats:
        """Add what it and the published model said of this batch to its timeline. Returns the sums,
        as [outputs, the timeline's columns]."""
        [rows] = batch.learns.nonzero()
        if self.unjudged:
            judged = batch.learns.copy()
            begins_or_ends = np.flatnonzero(batch.kinds & (WAIT | LEARN))
            for row, ticket in zip(
                begins_or_ends, batch.tickets[begins_or_ends].tolist(), strict=True
            ):
                if ticket in self.unjudged:
                    self.unjudged.remove(ticket)
                    judged[row] = False
            [rows] = judged.nonzero()
        terms = np.zeros((len(rows), self.model.outputs, _COLUMNS))
        sums, rate = np.zeros(terms.shape[1:]), self.settings.learning.negative_sample_rate
        both = (self.model.plan.model, forecasts.logits), (published.plan.model, published_logits)
        _score(rows, (batch.labels, batch.score_weights, 1 / rate), both, terms, sums)
        self.timeline.add(terms)
        return sums

    def standing(self, published: Model) -> Standing | None:
        """None until it has been judged on a label."""
        if not self.timeline.count:
            return None
        by_errors = published.settings.model != self.model.settings.model
        ours, theirs = map(
            column, (ERRORS, PUBLISHED_ERRORS) if by_errors else (LOSS, PUBLISHED_LOSS)
        )
        means = (float(mean_of(each, self.timeline.total)) for each in (ours, theirs))
        difference = difference_of((self.timeline, ours), (self.timeline, theirs))
        return Standing(by_errors, next(means), next(means), difference)

    def save(self) -> SavedChallenger:
        model, timeline = self.model.save(), self.timeline.save()
        unjudged = sorted(self.unjudged)
        return SavedChallenger(self.settings.events, model, self.since_ms, unjudged, timeline)

    @classmethod
    def restore(cls, saved: SavedChallenger, join: JoinSettings) -> Self:
        model = Model.restore(saved.model, saved.event_settings)
        settings = ModelSettings(saved.event_settings, model.settings, join)
        challenger = cls(settings, model, saved.since_ms, saved.unjudged)
        challenger.timeline.restore(saved.timeline)
        return challenger


@entry_point
def _score(
    rows: Indices,
    truth: tuple[Floats, Floats, float],
    both: tuple[tuple[int, Floats], ...],
    terms: Floats,
    sums: Floats,
) -> None:
    """Fill in the timeline's columns for these rows, from each model's kind and logits."""
    labels, weights, negative_weight = truth
    for place, row in enumerate(rows):
        for output, label in enumerate(labels[row]):
            if math.isnan(label):
                continue
            # A negative that was kept stands for those that were not.
            weight = weights[row] * (1.0 if label else negative_weight)
            own = terms[place, output]
            own[0], own[WEIGHT] = 1.0, weight
            for which, (kind, logits) in enumerate(both):
                logit, first = logits[row, output], PUBLISHED_LOSS if which else LOSS
                own[first] = min(weight * losses.loss(kind, label, logit), _LARGEST_TERM)
                own[first + 1] = weight * ((logit > 0) != (label == 1))
            for at in range(_COLUMNS):
                sums[output, at] += own[at]

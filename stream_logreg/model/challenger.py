"""A model that learns beside the published one, and how the two have done since it joined."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_logreg.arrays import Floats
from stream_logreg.config.model import EventSettings, JoinSettings, ModelSettings
from stream_logreg.features.examples import Batch
from stream_logreg.model.layout import Forecasts
from stream_logreg.model.model import Model, SavedModel
from stream_logreg.model.timeline import (
    Difference,
    SavedTimeline,
    Timeline,
    column,
    difference_of,
    mean_of,
)

MAX_CHALLENGERS = 8
# The columns of its timeline, after the count and the weight.
LOSS, ERRORS, PUBLISHED_LOSS, PUBLISHED_ERRORS = range(2, 6)


class SavedChallenger(Struct, forbid_unknown_fields=True):
    event_settings: EventSettings
    model: SavedModel
    since_ms: int
    unjudged: list[int]
    timeline: SavedTimeline


class Trial(NamedTuple):
    """What a challenger did in one step."""

    forecasts: Forecasts
    sums: Floats  # [outputs, the timeline's columns]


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
        self.timeline = Timeline(model.outputs, PUBLISHED_ERRORS + 1)

    def run(self, batch: Batch, published: Model, published_logits: Floats) -> Trial:
        """Raises FatalError if it overflows."""
        forecasts, _ = self.model.run(batch, self.model.learn)
        judged = batch.learns.copy()
        for row, ticket in enumerate(batch.tickets.tolist() if self.unjudged else ()):
            if ticket in self.unjudged:
                self.unjudged.remove(ticket)
                judged[row] = False
        labels, rate = batch.labels[judged], self.settings.learning.negative_sample_rate
        present = ~np.isnan(labels)
        # A negative that was kept stands for those that were not.
        weights = present * batch.weights[judged, np.newaxis] * np.where(labels == 1, 1, 1 / rate)
        with np.errstate(over="ignore", invalid="ignore"):
            ours = _loss_and_error(self.model, labels, forecasts.logits[judged])
            theirs = _loss_and_error(published, labels, published_logits[judged])
            weighted = [np.nan_to_num(weights * each, posinf=1e100) for each in (*ours, *theirs)]
        terms = np.stack([present, weights, *weighted], axis=-1).clip(max=1e100)
        self.timeline.add(terms)
        return Trial(forecasts, terms.sum(axis=0))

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


def _loss_and_error(model: Model, labels: Floats, logits: Floats) -> tuple[Floats, Floats]:
    margins, kind = np.where(labels == 1, logits, -logits), model.settings.model
    if kind == "logistic":
        losses = np.logaddexp(0, -margins)
    else:
        losses = (1 - margins) ** 2 / 2 if kind == "adaline" else np.maximum(-margins, 0)
    return losses, ((logits > 0) != (labels == 1)).astype(float)

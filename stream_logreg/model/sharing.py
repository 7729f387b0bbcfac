"""Models that would make the same x of an event make it once. This changes no result.

They hold one vocabulary and one deriver's state in common. Only a search for crosses and an
eviction depend on a model's weights, so just before either, each takes a copy and goes on alone.
Those that then decided alike can share again.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from stream_logreg.errors import FatalError
from stream_logreg.features.examples import Batch, Examples, Vectors
from stream_logreg.model.layout import Forecasts
from stream_logreg.model.model import Model

Mask = NDArray[np.bool_]


def share_where_equal(models: list[Model]) -> None:
    """They must all read events alike."""
    for place, model in enumerate(models):
        if twin := next(filter(model.encodes_as, models[:place]), None):
            model.share_encoding(twin)


class SharedRun:
    """One batch for several models. Only a challenger's overflow is passed over."""

    def __init__(self, challengers: list[Model]) -> None:
        self.has_split = False  # whether models have stopped sharing
        self._parts: dict[Model, list[Forecasts]] = {each: [] for each in challengers}

    def lead(
        self,
        leader: Model,
        batch: Batch,
        learn: Callable[[Vectors], Forecasts],
        rows: Mask | None = None,
    ) -> tuple[Forecasts, int]:
        """`leader.run`, in which those that share with it learn the batch's `rows`, or all."""
        sharing = [m for m in self._parts if m.vocabulary is leader.vocabulary and m is not leader]
        done = 0

        def pass_on(encoded: Examples | Vectors) -> None:
            nonlocal done
            first, done = done, done + len(encoded.tickets)
            for model in sharing:
                model.share_encoding(leader)  # which may have moved to larger arrays
                if model in self._parts:
                    self._learn(model, encoded, None if rows is None else rows[first:done])
            sharing[:] = [each for each in sharing if each.vocabulary is leader.vocabulary]

        return leader.run_and_share(batch, learn, pass_on)

    def finish(self, model: Model, batch: Batch) -> Forecasts | None:
        """A challenger runs on the rows that none has passed on to it. None if it overflowed."""
        if (parts := self._parts.get(model)) is None:
            return None
        presence = model.presence.after(batch)
        try:
            if (done := sum(len(each.steps) for each in parts)) < len(batch.events):
                rest = Batch.of(batch.events[done:], model.outputs) if done else batch
                parts.append(self.lead(model, rest, model.learn)[0])
        except FatalError:
            return None
        finally:
            del self._parts[model]
        model.presence = presence
        return Forecasts.joined(parts)

    def _learn(self, model: Model, encoded: Examples | Vectors, rows: Mask | None) -> None:
        if rows is not None and not rows.any():
            return
        vectors = model.scaled(encoded) if isinstance(encoded, Examples) else encoded
        vectors = vectors if rows is None or rows.all() else _select(vectors, rows)
        if model.deriver and (model.deriver.is_search_due or model.vocabulary.is_full):
            model.copy_encoding()
            self.has_split = True
        try:
            forecasts = model.learn(vectors)
        except FatalError:
            del self._parts[model]
            return
        model.revise_features(vectors, forecasts)
        self._parts[model].append(forecasts)


def _select(vectors: Vectors, rows: Mask) -> Vectors:
    firsts, lengths = vectors.starts[:-1], np.diff(vectors.starts)
    entries = vectors.starts[0] + np.flatnonzero(rows.repeat(lengths))
    starts = np.append(0, lengths[rows].cumsum())
    return vectors._replace(
        starts=starts,
        derived_starts=starts[:-1] + (vectors.derived_starts - firsts)[rows],
        rows=vectors.rows[entries],
        values=vectors.values[entries],
        labels=vectors.labels[rows],
        weights=vectors.weights[rows],
        tickets=vectors.tickets[rows],
        packed_starts=vectors.packed_starts[rows],
    )

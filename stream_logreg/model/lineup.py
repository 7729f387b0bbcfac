"""The published model and its challengers, through one step."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from stream_logreg.arrays import Floats, Indices, Mask, Objects
from stream_logreg.errors import FatalError
from stream_logreg.events.batch import SCORE, Batch
from stream_logreg.model.importance import importances
from stream_logreg.model.stages import ModelResult, Stages, needs_every_event


class Lineup:
    """A challenger sees only the rows that can change one, and never stops the step."""

    def __init__(
        self,
        title: str,
        published: Stages,
        challengers: dict[str, tuple[Stages, int]],
        map_: Callable[..., Iterable[Any]],
    ) -> None:
        """`title` begins the published model's errors. Each challenger comes with its view."""
        self.published = published
        self.overflowed: dict[str, str] = {}  # the challengers that have, and how
        self._title, self._challengers, self._map = title, challengers, map_
        self._challenged: list[Mask] = []

    def run(self, batch: Batch) -> None:
        """Raises `FatalError` if the published model overflowed."""
        seen = batch.teaches_or_waits
        if any(needs_every_event(each.model, batch) for each, _ in self._challengers.values()):
            seen = batch.kinds != SCORE
        self._challenged.append(seen)
        jobs, names = [(self.published, batch)], list(self._challengers) if seen.any() else []
        if names:
            rows = batch.take(seen)
            jobs += [(each, rows.in_view(view)) for each, view in self._challengers.values()]
        error, *errors = self._map(_overflow_in, jobs)
        if error:
            raise FatalError(self._title + error)
        for name, error in zip(names, errors, strict=True):
            if error:
                self.overflowed[name] = error
                del self._challengers[name]

    def importances(self, tickets: Indices) -> Floats:
        return importances(self.published.model, tickets)

    def note_evicted(
        self, tickets: Indices, ids: Objects, deadlines_ms: Indices, now_ms: int
    ) -> None:
        for each in (self.published, *(each for each, _ in self._challengers.values())):
            if each.model.entities and each.model.entities.fields:
                each.model.entities.note_evicted(tickets, ids, deadlines_ms, now_ms)

    @property
    def challenged(self) -> Mask:
        """Of all the rows so far, those that challengers were given."""
        return np.concatenate(self._challenged)

    def results(self) -> dict[str, ModelResult]:
        """Of the challengers, if they were given any row."""
        return {n: each.result() for n, (each, _) in self._challengers.items() if each.has_run}


def _overflow_in(job: tuple[Stages, Batch]) -> str | None:
    stages, batch = job
    try:
        stages.run(batch)
    except FatalError as error:
        return str(error)
    return None

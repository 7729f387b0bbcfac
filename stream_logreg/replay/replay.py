"""Offline evaluation: the service's own step over a file or a topic, for all candidates."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller

from stream_logreg.events.records import Record
from stream_logreg.files.source import Source
from stream_logreg.metrics.accounts import Tally
from stream_logreg.metrics.slices import Slicer
from stream_logreg.pipeline import Outcome, Pipeline
from stream_logreg.replay.candidate import Candidate, Mode


class Replay:
    """What is counted of the input is counted as the first candidate reads it."""

    def __init__(
        self,
        candidates: list[Candidate],
        slice_fields: Sequence[str],
        publish: Callable[[Candidate, Outcome], None],
    ) -> None:
        self.candidates = candidates
        self.tally = Tally()
        self._publish = publish
        # The kernels release the interpreter's lock, so candidates learn side by side.
        self._threads = ThreadPoolExecutor(os.cpu_count())
        self._groups = _sharing_groups(candidates)
        self._slicers = [
            [Slicer(field, group[0].pipeline.settings.events.features) for field in slice_fields]
            for group in self._groups
        ]

    def run(self, source: Source, epochs: int, show_progress: Callable[[float], None]) -> None:
        with self._threads:
            for epoch in range(epochs):
                for records in source.batches():
                    if records:
                        self._step(records, is_first_pass=epoch == 0)
                    show_progress((epoch + source.share_read) / epochs)
                self._step(None, is_first_pass=epoch == 0)
                if epochs > 1:
                    for candidate in self.candidates:
                        candidate.end_epoch()

    @property
    def readers(self) -> list[Pipeline]:
        """The pipelines that parse, each for its group."""
        return [group[0].pipeline for group in self._groups]

    def slicers_of(self, candidate: Candidate) -> list[Slicer]:
        return next(
            slicers
            for group, slicers in zip(self._groups, self._slicers, strict=True)
            if candidate in group
        )

    def _step(self, records: list[Record] | None, is_first_pass: bool) -> None:
        """None is the end of the input."""
        for group, slicers in zip(self._groups, self._slicers, strict=True):
            reader = group[0].pipeline
            batch = reader.prepare_end() if records is None else reader.prepare(records)
            slices = {slicer.field: slicer.slices_of(batch.events) for slicer in slicers}
            each = self._threads.map if len(group) > 1 else map
            all_verdicts = list(each(methodcaller("process", batch, slices), group))
            for candidate, verdicts in zip(group, all_verdicts, strict=True):
                if is_first_pass:
                    self._publish(candidate, Outcome(batch, verdicts))
            if is_first_pass and group is self._groups[0]:
                self.tally.add(batch)


def _sharing_groups(candidates: list[Candidate]) -> list[list[Candidate]]:
    """Reading an event costs more than learning it does, so new models that read events
    alike share one vocabulary and one join."""
    groups: dict[object, list[Candidate]] = {}
    for candidate in candidates:
        pipeline = candidate.pipeline
        has_past = pipeline.model.step or (pipeline.join and pipeline.join.pending)
        alone = has_past or candidate.mode is Mode.FREEZE
        group = groups.setdefault(candidate if alone else pipeline.settings.events, [])
        group.append(candidate)
        pipeline.vocabulary, pipeline.join = group[0].pipeline.vocabulary, group[0].pipeline.join
    return list(groups.values())

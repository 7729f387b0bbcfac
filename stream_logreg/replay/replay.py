"""Offline evaluation: the service's own step over a file or a topic, for all candidates."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from stream_logreg.files.sinks import Sinks
from stream_logreg.files.source import Source, play
from stream_logreg.metrics.accounts import Counts
from stream_logreg.metrics.scores import Scores
from stream_logreg.metrics.slices import Slicer
from stream_logreg.model.trace import Tracing
from stream_logreg.pipeline import Pipeline
from stream_logreg.replay.candidate import Candidate
from stream_logreg.result import StepResult


class Replay:
    """What is counted of the input is counted as the first candidate reads it."""

    def __init__(self, candidates: list[Candidate], slice_fields: Sequence[str]) -> None:
        self.candidates = candidates
        self.counts = Counts()
        # Reading an event costs more than learning it, so those that read alike share a pipeline.
        groups: dict[object, list[Candidate]] = {}
        for candidate in candidates:
            settings = candidate.pipeline.settings
            groups.setdefault((settings.events, settings.derives), []).append(candidate)
        self._groups = list(groups.values())
        self.pipelines = [candidates[0].pipeline]
        if len(candidates) > 1:
            self.pipelines = [
                Pipeline(group[0].pipeline.settings, {each.name: each.model for each in group})
                for group in self._groups
            ]
        self.slicers: dict[str, list[Slicer]] = {}  # by candidate; those of a group share them
        for group in self._groups:
            slicers = [Slicer(field, group[0].pipeline.settings.events) for field in slice_fields]
            self.slicers |= {each.name: slicers for each in group}

    def run(
        self,
        source: Source,
        sinks: Sinks,
        epochs: int,
        keep_going: bool,
        show_progress: Callable[[float], None],
    ) -> None:
        tracing: Tracing = "all" if any(each.river_check for each in self.candidates) else "none"
        # The compiled loops release the interpreter's lock, so candidates learn side by side.
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            for pipeline in self.pipelines:
                pipeline.map = threads.map if len(pipeline.models) > 1 else map
            for epoch in range(epochs):
                for each in self.candidates if epoch else ():
                    each.training.append(Scores(each.judged.learning, each.model.outputs))
                reasons = 0 if epoch else sinks.reasons
                for results in play(
                    source, self.pipelines, keep_going, None, lambda: tracing, reasons, finish=True
                ):
                    if results and not epoch:
                        sinks.write(results[0])  # also of the windows that the end closes
                    self._observe(results, is_first_pass=not epoch)
                    show_progress((epoch + source.share_read) / epochs)
                for each in self.candidates:
                    if not each.model.frozen:
                        each.model.finish_batch()

    def _observe(self, results: list[StepResult], is_first_pass: bool) -> None:
        if results and is_first_pass:
            self.counts.add(results[0])
        for group, result in zip(self._groups, results, strict=False):
            slicers = self.slicers[group[0].name]
            slices = {slicer.field: slicer.slices_of(result.batch.events) for slicer in slicers}
            for candidate, own in zip(group, result.models.values(), strict=True):
                candidate.observe(result.batch, own, slices)

"""Offline evaluation: the service's own step over a file or a topic, for all candidates."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from stream_logreg.arrays import Mask
from stream_logreg.errors import FatalError
from stream_logreg.events.recorded import Recorded
from stream_logreg.events.setup import Setup
from stream_logreg.files.sinks import Sinks
from stream_logreg.files.source import Source, play
from stream_logreg.metrics.accounts import Counts
from stream_logreg.metrics.scores import Scores
from stream_logreg.metrics.slices import Slicer
from stream_logreg.model.challenger import Challenger
from stream_logreg.model.trace import Tracing
from stream_logreg.pipeline import Pipeline
from stream_logreg.replay.candidate import Candidate
from stream_logreg.replay.hindsight import Hindsight
from stream_logreg.replay.signs.signs import Signs
from stream_logreg.result import StepResult


class Replay:
    """The first candidate reads the input as a published model would. The others challenge it."""

    def __init__(self, candidates: list[Candidate], slice_fields: Sequence[str]) -> None:
        self.candidates = first, *others = candidates
        self.counts, self.signs = Counts(), Signs(first.model.outputs)
        # Learned events that had waited, and were scored before any was learned. They say nothing
        # of a model, so they count in the scores only while there are no others.
        self.blind_guesses = 0
        self.slicers = list(map(Slicer, slice_fields))
        self.pipeline = first.pipeline
        if others:
            challengers = {
                each.name: Challenger(each.pipeline.settings, each.model, 0) for each in others
            }
            self.pipeline = Pipeline(first.pipeline.settings, first.model, challengers, first.name)
            self.pipeline.first_labels_ms = first.pipeline.first_labels_ms
        self.hindsight = Hindsight(self.pipeline) if first.is_ours else None

    def run(
        self,
        source: Source,
        sinks: Sinks,
        epochs: int,
        keep_going: bool,
        show_progress: Callable[[float], None],
    ) -> None:
        pipeline = self.pipeline
        tracing: Tracing = "all" if any(each.river_check for each in self.candidates) else "none"
        prepare = partial(self._prepare, keep_going, pipeline.model.age)
        fields = (*sinks.fields, *(each.field for each in self.slicers))
        # The compiled loops release the interpreter's lock, so candidates learn side by side.
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            pipeline.map = threads.map if pipeline.challengers else map
            for epoch in range(epochs):
                for each in self.candidates if epoch else ():
                    each.training.append(Scores(each.judged.learning, each.model.outputs))
                    if each.model.entities:  # or it would hold these events' future
                        each.model.entities.forget_history()
                if epoch:
                    pipeline.recorded = Recorded()
                reasons = 0 if epoch else sinks.reasons
                step = partial(
                    pipeline.step,
                    tracing=tracing,
                    reasons=reasons,
                    fields=fields,
                    in_outcomes=sinks.in_outcomes,
                )
                split = self.hindsight.split if self.hindsight and not epoch else None
                for result in play(source, pipeline, prepare, step, split):
                    if result:
                        self._observe(result, None if epoch else sinks)
                    show_progress((epoch + source.share_read) / epochs)
                self._observe(pipeline.finish(tracing), None if epoch else sinks)
                for each in self.candidates:
                    if not each.model.frozen:
                        each.model.finish_batch()

    def _prepare(self, keep_going: bool, step: int, time_formats: tuple[str, ...]) -> list[Setup]:
        if time_formats:
            for pipeline in {self.pipeline, *(each.pipeline for each in self.candidates)}:
                pipeline.add_time_formats(time_formats)
        views = self.pipeline.views.values()
        return [Setup(each, keep_going, step, has_report=True) for each in views]

    def _observe(self, result: StepResult, sinks: Sinks | None) -> None:
        """Only the first pass has `sinks`, and is counted."""
        for name, why in result.overflowed.items():
            raise FatalError(f"{name}: {why}")
        judged = self._judge(result) if sinks else result.batch.learns
        if sinks:
            sinks.write(result)
            self.counts.add(result)
            self.signs.add(result)
            if self.hindsight:
                self.hindsight.add(result)
            for recognizer in filter(None, (each.recognizer for each in self.candidates)):
                recognizer.add(result)
        first, *others = self.candidates
        slices = {slicer.field: slicer.slices_of(result) for slicer in self.slicers}
        first.observe(result.batch, result.published, slices, judged)
        if result.challengers:
            rows = result.challenged
            batch, slices = result.batch.take(rows), {f: each[rows] for f, each in slices.items()}
            for each in others:
                each.observe(batch, result.challengers[each.name], slices, judged[rows])

    def _judge(self, result: StepResult) -> Mask:
        """Count the step's blind guesses. Returns the rows that all candidates are judged on."""
        batch, offset = result.batch, self.pipeline.step_offset
        is_blind = result.published.forecasts.steps == offset
        for own in result.challengers.values():
            is_blind[result.challenged] |= own.forecasts.steps == offset
        is_blind &= batch.learns & ~batch.scored
        had_only_blind, sighted = self.has_only_blind_guesses, batch.learns & ~is_blind
        self.blind_guesses += int(is_blind.sum())
        if had_only_blind and not sighted.any():
            return batch.learns
        for each in self.candidates if had_only_blind else ():
            each.start_scores()
        return np.asarray(sighted)

    @property
    def has_only_blind_guesses(self) -> bool:
        return self.counts.learned == self.blind_guesses

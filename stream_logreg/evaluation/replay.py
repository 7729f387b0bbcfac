"""Offline evaluation: the service's own step over a file or a topic, predicting before learning."""

from collections.abc import Callable

from stream_logreg.evaluation.candidate import Candidate
from stream_logreg.evaluation.tally import Tally
from stream_logreg.pipeline import Batch, Outcome
from stream_logreg.sources.files import Source


def replay(
    source: Source,
    candidate: Candidate,
    epochs: int,
    publish: Callable[[Outcome], None],
    show_progress: Callable[[float], None],
) -> Tally:
    """Only the first pass is counted and published."""
    tally, pipeline = Tally(), candidate.pipeline

    def learn(batch: Batch, epoch: int) -> None:
        verdicts = candidate.process(batch)
        if epoch == 0:
            tally.add(batch)
            publish(Outcome(batch, verdicts))

    for epoch in range(epochs):
        for records in source.batches():
            if records:
                learn(pipeline.prepare(records), epoch)
            show_progress((epoch + source.share_read) / epochs)
        learn(pipeline.prepare_end(), epoch)
        if epochs > 1:
            candidate.end_epoch()
    return tally

"""What compiled code takes on trust, checked as it comes from storage.

A checksum shows only that the bytes are those that were written. Each check raises `ValueError`.
"""

from collections.abc import Iterable

from stream_logreg.events.event import Event
from stream_logreg.features import packed
from stream_logreg.join.waiting import Pending
from stream_logreg.pipeline import Pipeline


def check_features(events: Iterable[Event | Pending]) -> None:
    views = (view for each in events for view in (each.features, *each.views))
    packed.check([view for view in views if view is not None])


def check_state(pipeline: Pipeline) -> None:
    for model in pipeline.every_model:
        if model.outputs != len(pipeline.outputs) or not model.rule.lanes:
            raise ValueError("a model has no lanes, or other outputs than the labels")
        if model.plan.auto and model.groups.review_step <= model.step:
            raise ValueError("a model's next review is in its past")
    if pipeline.join:
        check_features(pipeline.join.waiting.entries.values())
        if min(pipeline.tickets, default=0) < 0:
            raise ValueError("a waiting event has no ticket")

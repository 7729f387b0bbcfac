"""What compiled code takes on trust, checked as it comes from storage.

A checksum shows only that the bytes are those that were written. Each check raises `ValueError`.
"""

from stream_logreg.events import packed
from stream_logreg.events.event import Events
from stream_logreg.join.state import MAX_PARTITIONS
from stream_logreg.pipeline import Pipeline


def check_state(pipeline: Pipeline) -> None:
    for model in pipeline.every_model:
        if model.outputs != len(pipeline.outputs) or not model.rule.lanes:
            raise ValueError("a model has no lanes, or other outputs than the labels")
        if model.plan.auto and model.groups.review_step <= model.age:
            raise ValueError("a model's next review is in its past")


def check_events(events: Events, may_lack_features: bool) -> None:
    features = events.features[events.has_features] if may_lack_features else events.features
    packed.check([each or b"" for each in features.ravel().tolist()])
    if not ((events.partitions >= 0) & (events.partitions < MAX_PARTITIONS)).all():
        raise ValueError("an event's partition is out of range")

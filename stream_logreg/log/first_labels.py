"""When each partition of a labels topic begins. Retention leaves some less history than others,
and a join would take one that begins much later for one that is not used."""

from contextlib import closing

from stream_logreg.clock import Clock
from stream_logreg.events.records import NO_RECORDS, Records
from stream_logreg.join.state import LABELS
from stream_logreg.kafka.protocol import Cluster, Offsets
from stream_logreg.kafka.stream import Decode, TopicStream
from stream_logreg.pipeline import Pipeline

_OFFSETS_READ = 10  # some may be transactions' markers, or have a wrong time


def first_label_times(
    cluster: Cluster, clock: Clock, pipeline: Pipeline, starts: Offsets, decode: Decode | None
) -> dict[int, int]:
    """By partition, from `starts` on. Reads nothing unless the join has partitions to meet."""
    settings, join = pipeline.settings, pipeline.join
    own = {each: at for each, at in starts.items() if each.topic == settings.join.labels_topic}
    if not join or len(own) < 2 or join.state.topics[LABELS].known:
        return {}
    ends = {
        each: min(at, own[each] + _OFFSETS_READ) for each, at in cluster.end_offsets(own).items()
    }
    with closing(TopicStream(cluster, clock, settings, own, ends, decode)) as stream:
        records = Records.concatenate([NO_RECORDS, *stream.batches()])
    timed = zip(
        pipeline.parser.times_ms(records).tolist(), records.partitions.tolist(), strict=True
    )
    return {number: time_ms for time_ms, number in sorted(timed, reverse=True) if time_ms > 0}

"""A model's first commit, which must never be a silent restart of one that was lost."""

from typing import Literal

from stream_logreg.errors import FatalError
from stream_logreg.kafka.protocol import Cluster, Offsets, Partition, Topic
from stream_logreg.kafka.stream import partitions_of
from stream_logreg.log.inputs import offsets_in
from stream_logreg.log.reader import StateLog
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.provenance import Positions, is_same_topic

Start = Literal["earliest", "latest"]


def refuse_if_state_was_lost(log: StateLog, topic: str, topics: dict[str, Topic]) -> None:
    """Call this only after a takeover, when the log is known to hold no model."""
    cluster, address = log.cluster, log.address
    published = partitions_of(cluster.describe([address.predictions]))
    if address.shard:
        # Shards share that topic. A partition is one shard's alone only if it mirrors the input's.
        mirrors = len(published) == max(each.partitions for each in topics.values())
        published = [
            p for p in published if mirrors and p.number % address.shard[1] == address.shard[0]
        ]
    trace = None
    # A group's offsets expire after a week, so they are not the only trace that is looked for.
    if cluster.group_offsets(address.name, partitions_of(topics)):
        trace = f"the group {address.name!r} has offsets"
    elif published and any(cluster.end_offsets(published).values()):
        trace = f"{address.predictions!r} has records"
    if trace:
        raise FatalError(
            f"the state topic {address.state.topic!r} holds no model, yet {trace}: the state was"
            " deleted, or the name is in other use. Choose another --name, or start anew with"
            f" `{address.command('reset')} --topic {topic}` and the model's settings, or"
            " `--load FILE`"
        )


def move_to_other_input(pipeline: Pipeline, shard: tuple[int, int] | None) -> list[str]:
    """For a loaded model that does not read on from its own offsets. Returns what becomes of the
    events that wait, for the operator."""
    count = pipeline.pending
    if shard and shard[1] > 1:
        pipeline.forget_waiting_events()
        fate = "are not learned, since a shard reads only some of their labels"
    else:
        pipeline.expect_other_input()
        fate = "wait on, and are learned if the input takes up where they end"
    return [f"The file's {count:,} waiting events {fate}."] if count else []


def first_offsets(
    cluster: Cluster,
    partitions: list[Partition],
    topics: dict[str, Topic],
    start: Start | None,
    already_read: Positions,
) -> Offsets:
    """Unless told where to start, a loaded model carries on where it stopped in the same topic."""
    if start == "latest":
        return cluster.end_offsets(partitions)
    offsets = cluster.start_offsets(partitions)
    if start is None:
        for partition, offset in offsets_in(already_read).items():
            name = partition.topic
            if partition in offsets and is_same_topic(already_read[name].id, topics[name].id):
                offsets[partition] = offset
    return offsets

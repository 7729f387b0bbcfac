"""Where a live model reads from, and whether its input is still what it was."""

from stream_logreg.errors import FatalError
from stream_logreg.kafka.protocol import Cluster, Offsets, Partition, Topic
from stream_logreg.kafka.stream import partitions_of
from stream_logreg.log.address import Address
from stream_logreg.store.provenance import Positions, TopicPosition, is_same_topic


def offsets_in(positions: Positions) -> Offsets:
    return {
        Partition(name, number): offset
        for name, position in positions.items()
        for number, offset in position.offsets.items()
    }


def positions_at(offsets: Offsets, topics: dict[str, Topic]) -> Positions:
    return {
        name: TopicPosition(
            topic.id, {part.number: at for part, at in offsets.items() if part.topic == name}
        )
        for name, topic in topics.items()
    }


def own_partitions(topics: dict[str, Topic], shard: tuple[int, int] | None) -> list[Partition]:
    index, count = shard or (0, 1)
    return [partition for partition in partitions_of(topics) if partition.number % count == index]


def is_still_held(cluster: Cluster, positions: Positions) -> bool:
    """Whether the topics still hold all that came after these positions."""
    found = cluster.describe(positions)
    if not positions or not all(
        name in found and is_same_topic(found[name].id, position.id)
        for name, position in positions.items()
    ):
        return False
    offsets = offsets_in(positions)
    return all(start <= offsets[part] for part, start in cluster.start_offsets(offsets).items())


def resume_offsets(
    cluster: Cluster, address: Address, saved: Positions, topics: dict[str, Topic]
) -> Offsets:
    """Where to carry on. Raises if that would pass over any input."""
    skip = f"`{address.command('skip')}`"
    for name, topic in topics.items():
        if not is_same_topic(saved[name].id, topic.id):
            raise FatalError(
                f"the topic {name!r} was deleted and made again, so the saved offsets mean"
                f" nothing; to keep the model and read the new topic from its start, run {skip}"
            )

    # A partition that was added since is read from its beginning.
    offsets = dict.fromkeys(own_partitions(topics, address.shard), 0) | offsets_in(saved)
    starts, ends = cluster.start_offsets(offsets), cluster.end_offsets(offsets)
    for partition, offset in offsets.items():
        if offset < starts[partition]:
            raise FatalError(
                f"offsets {offset} to {starts[partition] - 1} of {partition} were deleted before"
                f" they were learned; to go on without them, run {skip}"
            )
        if offset > ends[partition]:
            raise FatalError(
                f"{partition} ends at offset {ends[partition]}, but was read up to {offset}: the"
                f" broker has lost records. To go on from its end, run {skip}"
            )
    return offsets

"""Shards: N whole models, each over its share of a topic's partitions.

They are never averaged. A category tied to the partition key is seen by one shard only, and its
weight would be divided by their number.
"""

from dataclasses import replace

from stream_logreg.errors import FatalError, SettingError
from stream_logreg.kafka.protocol import Topic
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind
from stream_logreg.log.reader import StateLog
from stream_logreg.store.provenance import Positions, TopicPosition, is_same_topic

Shard = tuple[int, int]

_RUNNING_MS = 30_000  # a learner commits every 2 s, and clocks differ


def refuse_unshardable(address: Address, topics: dict[str, Topic]) -> None:
    if address.shard is None:
        return
    counts = {topic.partitions for topic in topics.values()}
    if len(counts) > 1:
        sizes = " and ".join(f"{name!r} has {topic.partitions}" for name, topic in topics.items())
        raise FatalError(
            f"--shard needs a label on the same partition as its event, but {sizes} partitions;"
            " give both as many, and key both by id"
        )
    if address.shard[1] > min(counts):
        raise FatalError(f"{address.shard[1]} shards cannot divide {min(counts)} partitions")


def refuse_another_count(address: Address, found: Shard | None) -> None:
    """`found` is the shard that a state log of this family was written as."""
    if _count(found) != _count(address.shard):
        example = replace(address, shard=found)
        raise SettingError(
            f"{address.base!r} runs as {_count(found)}, not as {_count(address.shard)}. To change"
            f" that, stop every instance, save a model with `{example.command('inspect')}"
            f" --save FILE`, and start the new ones with a new --name, `--load FILE` and"
            f" `--start-after {address.base}`"
        )


def refuse_other_family(log: StateLog, topics: dict[str, Topic]) -> None:
    """At a first start: two ways to divide one topic would predict its events twice."""
    address, partitions = log.address, max(topic.partitions for topic in topics.values())
    for head in _shard_heads(log, address.base, partitions):
        refuse_another_count(address, head.shard)
    if address.shard and _heads(log, [Address(address.base)]):
        refuse_another_count(address, None)
    family, _, index = address.name.rpartition(".")
    if family and index.isdecimal() and not address.shard:
        for head in _shard_heads(log, family, partitions):
            raise SettingError(
                f"{family!r} runs as {_count(head.shard)}: give --name {family} --shard {index}/N"
            )


def positions_after(log: StateLog, name: str, topics: dict[str, Topic]) -> Positions:
    """Where the model of this name stopped reading or, if it ran as shards, all of them."""
    partitions = max(topic.partitions for topic in topics.values())
    heads = _heads(log, [Address(name)]) or _shard_heads(log, name, partitions)
    if not heads:
        raise log._replace(address=Address(name)).no_model()
    positions: Positions = {}
    for head in heads:
        if (
            head.kind not in (Kind.RESIGN, Kind.REFUSED)
            and log.clock.wall_ms() - head.time_ms < _RUNNING_MS
        ):
            raise FatalError(f"--start-after {name}: it committed a moment ago; stop it first")
        for topic, position in head.inputs.items():
            if topic in topics and is_same_topic(topics[topic].id, position.id):
                known = positions.get(topic, position).offsets
                positions[topic] = TopicPosition(position.id, known | position.offsets)
    if not positions:
        raise FatalError(f"--start-after {name}: it did not read {', '.join(topics)}")
    return positions


def _shard_heads(log: StateLog, base: str, partitions: int) -> list[Commit]:
    """There are no more shards than partitions."""
    addresses = [Address(f"{base}.{index}") for index in range(partitions)]
    return [head for head in _heads(log, addresses) if head.shard]


def _heads(log: StateLog, addresses: list[Address]) -> list[Commit]:
    found = log.cluster.describe([address.state.topic for address in addresses])
    heads = (log._replace(address=each).head() for each in addresses if each.state.topic in found)
    return [head for head in heads if head]


def _count(shard: Shard | None) -> str:
    return f"{shard[1]} shards" if shard else "one learner"

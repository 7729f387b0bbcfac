"""Shards: N whole models, each over its share of a topic's partitions.

They are never averaged. A category tied to the partition key is seen by one shard only, and its
weight would be divided by their number.
"""

import re

from stream_logreg.broker.protocol import Topic
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.live.address import Address
from stream_logreg.live.entries import Commit
from stream_logreg.live.follower import no_model
from stream_logreg.live.log_reader import Link, last_commit
from stream_logreg.state.provenance import Positions, TopicPosition

Shard = tuple[int, int]


def parse_shard(text: str | None) -> Shard | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,5})/(\d{1,5})", text)
    if not found or int(found[1]) >= int(found[2]):
        raise SettingError(f"--shard {text}: give I/N with I from 0 to N − 1, as in 0/4 to 3/4")
    return int(found[1]), int(found[2])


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
        example = f"{address.base}.0" if found else address.base
        raise SettingError(
            f"{address.base!r} runs as {_count(found)}, not as {_count(address.shard)}. To change"
            f" that, stop every instance, save a model with `stream-logreg inspect --name {example}"
            f" --save FILE`, and start the new ones with a new --name, `--load FILE` and"
            f" `--start-after {address.base}`"
        )


def refuse_other_family(link: Link, address: Address) -> None:
    """Before a first start: two ways to divide one topic would predict its events twice."""
    for index in range(address.shard[1] if address.shard else 1):
        head = _head(link, Address(address.base, (index, 0)))
        if head and head.shard:
            refuse_another_count(address, head.shard)
    if address.shard and _head(link, Address(address.base)):
        refuse_another_count(address, None)


def positions_after(link: Link, name: str) -> Positions:
    """Where the model of this name stopped reading or, if it ran as shards, all of them."""
    heads = [_head(link, Address(name)) or _head(link, Address(name, (0, 0)))]
    if heads[0] is None:
        raise no_model(Address(name))
    if heads[0].shard:
        heads += [_head(link, Address(name, (index, 0))) for index in range(1, heads[0].shard[1])]
    positions: Positions = {}
    for head in filter(None, heads):
        for topic, position in head.inputs.items():
            known = positions.get(topic, position).offsets
            positions[topic] = TopicPosition(position.id, known | position.offsets)
    return positions


def _head(link: Link, address: Address) -> Commit | None:
    exists = link.cluster.describe([address.state.topic])
    return last_commit(link, address.state) if exists else None


def _count(shard: Shard | None) -> str:
    return f"{shard[1]} shards" if shard else "one learner"

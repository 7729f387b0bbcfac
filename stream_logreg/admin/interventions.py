"""What an operator can do to a live model while instances run.

Each takes over the log as an instance would, makes one commit and resigns. The learner is fenced,
reads that commit as any other, and carries on from it. Nothing is erased, so a rollback undoes it.
"""

import secrets
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from stream_logreg.admin.inheritance import Inheritance, inherit
from stream_logreg.admin.shards import refuse_another_count, refuse_other_family, refuse_unshardable
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka.protocol import Offsets, Partition, is_same_topic
from stream_logreg.kafka.stream import require_topics
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind
from stream_logreg.log.first_start import first_offsets
from stream_logreg.log.follower import Follower
from stream_logreg.log.inputs import is_still_held, offsets_in, own_partitions, positions_at
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica
from stream_logreg.log.topics import ensure_output_topics, ensure_state_topic
from stream_logreg.log.writer import LogWriter
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Positions

ATTEMPTS = 5


class Order(NamedTuple):
    inputs: Positions  # where reading resumes
    make_state: Callable[[], Inheritance] | None = None  # None leaves the model as it is


class Done(NamedTuple):
    before: Commit | None  # the last commit before the intervention
    inputs: Positions
    inheritance: Inheritance | None


def rollback(log: StateLog, model: Snapshot, rewind: bool) -> Done:
    """Make `model` the live one. If it is an earlier state, the labels since are forgotten."""
    pipeline, read = model.pipeline, model.provenance.topics

    def decide(replica: Replica | None) -> Order:
        if replica is None:
            raise log.no_model()
        if differences := replica.pipeline.settings.differences(pipeline.settings):
            raise FatalError(
                f"{'; '.join(differences)}, so running instances would stop. To change settings,"
                f" run `{log.address.command('reset')} --load FILE`, and restart them with the new"
                " ones. `inspect --at ... --save FILE` writes an earlier state to a file"
            )
        if not rewind:
            is_earlier = model.provenance.live_name == log.address.name
            return Order(
                replica.head.inputs, lambda: inherit(pipeline, replica.pipeline, is_earlier)
            )
        if not is_still_held(log.cluster, read):
            raise FatalError("--rewind: the input that followed that state is not in the topic")
        if offsets_in(read).keys() != offsets_in(replica.head.inputs).keys():
            raise FatalError("--rewind: that model did not read the live model's partitions")
        return Order(read, lambda: Inheritance(pipeline))

    return intervene(log, decide)


def reset(log: StateLog, topic: str | None, model: Snapshot) -> Done:
    """Make `model` the live one. Reading carries on where it stopped, if that is known."""
    cluster, address, (pipeline, provenance) = log.cluster, log.address, model

    def decide(replica: Replica | None) -> Order:
        head = replica.head if replica else None
        if not (events_topic := topic or (replica and replica.events_topic)):
            raise log.no_model()
        topics = require_topics(cluster, pipeline.settings.input_topics(events_topic))
        if head is None:
            refuse_unshardable(address, topics)
            refuse_other_family(log, topics)
            ensure_state_topic(cluster, address)
            ensure_output_topics(cluster, address, topics[events_topic].partitions)
        elif address.shard:
            refuse_another_count(address, head.shard)
        partitions = own_partitions(topics, head.shard if head else address.shard)
        offsets = first_offsets(cluster, partitions, topics, None, provenance.topics)
        inputs = positions_at(offsets | cluster.group_offsets(address.name, partitions), topics)
        inputs |= {name: head.inputs[name] for name in topics if head and name in head.inputs}

        def make_state() -> Inheritance:
            if inputs != provenance.topics:
                pipeline.forget_waiting_events()
            return inherit(pipeline, replica.pipeline) if replica else Inheritance(pipeline)

        return Order(inputs, make_state)

    return intervene(log, decide)


def skip(log: StateLog, past: Offsets) -> dict[Partition, tuple[int, int]]:
    """Move the offsets to where input exists, and beyond `past`. Return each move.

    An output topic that was deleted is made again.
    """
    cluster, name = log.cluster, log.address.name

    def decide(replica: Replica | None) -> Order:
        if replica is None:
            raise log.no_model()
        inputs, shard = replica.head.inputs, replica.head.shard
        topics = require_topics(cluster, inputs)
        partitions = own_partitions(topics, shard)
        starts, ends = cluster.start_offsets(partitions), cluster.end_offsets(partitions)
        for partition, offset in past.items():
            if offset >= ends.get(partition, 0):
                raise FatalError(f"the model's input has no offset {offset} in {partition}")
        base = Address(name.rpartition(".")[0] if shard else name)
        ensure_output_topics(cluster, base, topics[replica.events_topic].partitions)
        saved, offsets = offsets_in(inputs), {}
        for partition in partitions:
            same_topic = is_same_topic(inputs[partition.topic].id, topics[partition.topic].id)
            wanted = max(saved.get(partition, 0) if same_topic else 0, past.get(partition, -1) + 1)
            offsets[partition] = min(max(wanted, starts[partition]), ends[partition])
        return Order(positions_at(offsets, topics))

    before, inputs, _ = intervene(log, decide)
    saved = offsets_in(before.inputs if before else {})
    moves = {part: (saved.get(part, 0), offset) for part, offset in offsets_in(inputs).items()}
    return {partition: move for partition, move in moves.items() if move[0] != move[1]}


def intervene(log: StateLog, decide: Callable[[Replica | None], Order]) -> Done:
    """`decide` may refuse. It is asked before the learner is fenced, and again after."""
    heads: list[Commit | None] = []  # a commit that seemed to fail may have happened
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            if (head := log.head()) is None:
                decide(None)  # which may create the topic
            with closing(Follower.at_end(log, head)) as follower:
                order, replica = decide(follower.replica), follower.replica
                if replica and order == Order(replica.head.inputs):
                    return Done(heads[0] if heads else replica.head, order.inputs, None)
                writer = LogWriter(follower, secrets.token_hex(8))
            with writer.checking():
                inputs, make_state = decide(follower.replica)
            heads.append(follower.replica.head if follower.replica else None)
            if inheritance := make_state() if make_state else None:
                writer.commit_snapshot(Kind.REPLACE, inheritance.pipeline, inputs)
            else:
                writer.commit_note(Kind.SKIP, inputs)
            writer.commit_note(Kind.RESIGN)
            break
        except UnavailableError:
            # Most likely the learner fenced us in turn, before it could see who had fenced it.
            if not attempts_left:
                raise
    return Done(heads[0], inputs, inheritance)

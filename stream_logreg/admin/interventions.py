"""What an operator can do to a live model while instances run.

Each takes over the log as an instance would, makes one commit and resigns. The learner is fenced,
reads that commit as any other, and carries on from it. Only `forget` erases anything, so a
rollback undoes any other.
"""

import copy
import secrets
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from stream_logreg.admin.inheritance import Inheritance, inherit
from stream_logreg.admin.shards import refuse_another_count, refuse_other_family, refuse_unshardable
from stream_logreg.changes import recorded
from stream_logreg.config.change import ChangeKind
from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import FatalError, SettingError, UnavailableError
from stream_logreg.handover import notes_on_gap
from stream_logreg.kafka.protocol import Offsets, Partition, Topic
from stream_logreg.kafka.stream import require_topics
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind
from stream_logreg.log.first_start import first_offsets, move_to_other_input
from stream_logreg.log.follower import Follower
from stream_logreg.log.inputs import is_still_held, offsets_in, own_partitions, positions_at
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica
from stream_logreg.log.takeover import COMMAND_PREFIX
from stream_logreg.log.topics import ensure_output_topics, ensure_state_topic, switch_outputs
from stream_logreg.log.writer import LogWriter
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Positions, is_same_topic

ATTEMPTS = 5


class Order(NamedTuple):
    inputs: Positions  # where reading resumes
    make_state: Callable[[], Inheritance] | None = None  # None leaves the model as it is
    kind: ChangeKind | None = "change"  # None leaves the record of changes as it is
    switch: tuple[Address, int] | None = None  # other output topics, and partitions for new ones


class Done(NamedTuple):
    before: Commit | None  # the last commit before the intervention
    inputs: Positions
    inheritance: Inheritance | None


class Skipped(NamedTuple):
    moves: dict[Partition, tuple[int, int]]  # from one offset to another
    notes: tuple[str, ...] = ()


def rollback(log: StateLog, model: Snapshot, rewind: bool) -> Done:
    """Make `model` the live one. If it is an earlier state, the labels since are forgotten."""
    pipeline, read = model.pipeline, model.provenance.topics

    def decide(replica: Replica | None) -> Order:
        if replica is None:
            raise log.no_model()
        live, is_earlier = replica.pipeline, model.provenance.live_name == log.address.name
        if not is_earlier and (differences := live.settings.differences(pipeline.settings)):
            raise FatalError(
                f"{'; '.join(differences)}. To make a file of other settings live, run"
                f" `{log.address.command('change')} --candidate NAME:load=FILE`, and then `promote`"
            )
        # What is undone stays on record, so instances may have the flags of either side.
        heir = copy.copy(pipeline)
        known = dict.fromkeys([*(pipeline.changes if is_earlier else ()), *live.changes])
        heir.changes = sorted(known, key=lambda change: change.time_ms)
        if not rewind:
            inputs = inputs_for(log, replica, pipeline.settings, read)

            def make_state() -> Inheritance:
                inheritance = inherit(heir, live, is_earlier)
                if inheritance.pipeline is heir and inputs != read:
                    heir.expect_other_input()
                return inheritance

            return Order(inputs, make_state, "rollback")
        if not is_still_held(log.cluster, read):
            raise FatalError("--rewind: the input that followed that state is not in the topic")
        inputs = inputs_for(log, replica, pipeline.settings, read)
        if offsets_in(read).keys() != offsets_in(inputs).keys():
            raise FatalError("--rewind: that model did not read the live model's partitions")
        return Order(read, lambda: Inheritance(heir), "rollback")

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
            notes = []
            if inputs != provenance.topics:
                notes = move_to_other_input(pipeline, head.shard if head else address.shard)
            heir = inherit(pipeline, replica.pipeline) if replica else Inheritance(pipeline)
            if heir.pipeline is pipeline:
                return heir._replace(notes=tuple(notes))
            if head and events_topic not in head.inputs:
                heir.pipeline.expect_other_input()
            return heir

        switch = _switch(log, head, topics, events_topic) if head else None
        return Order(inputs, make_state, "reset", switch)

    return intervene(log, decide)


def skip(log: StateLog, past: Offsets) -> Skipped:
    """Move the offsets to where input exists, and beyond `past`.

    An output topic that was deleted is made again.
    """
    cluster = log.cluster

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
        switch = _switch(log, replica.head, topics, replica.events_topic)
        address = switch[0] if switch else replica.address
        ensure_output_topics(cluster, address, topics[replica.events_topic].partitions)
        saved, offsets, passed_over = offsets_in(inputs), {}, []
        for partition in partitions:
            same_topic = is_same_topic(inputs[partition.topic].id, topics[partition.topic].id)
            wanted = max(saved.get(partition, 0) if same_topic else 0, past.get(partition, -1) + 1)
            offsets[partition] = min(max(wanted, starts[partition]), ends[partition])
            # One record that cannot be read is no more a gap than one that is rejected.
            if not same_topic or not 0 <= offsets[partition] - saved.get(partition, 0) <= 1:
                passed_over.append(partition)
        live, positions = replica.pipeline, positions_at(offsets, topics)
        if not (passed_over and live.join):
            return Order(positions, switch=switch)
        return Order(positions, lambda: _after_skipping(live, passed_over), None, switch)

    before, inputs, heir = intervene(log, decide)
    saved = offsets_in(before.inputs if before else {})
    moves = {part: (saved.get(part, 0), offset) for part, offset in offsets_in(inputs).items()}
    moves = {partition: move for partition, move in moves.items() if move[0] != move[1]}
    return Skipped(moves, heir.notes if heir else ())


def _after_skipping(live: Pipeline, partitions: list[Partition]) -> Inheritance:
    heir = copy.copy(live)
    assert live.join
    heir.join = live.new_join(live.join.save())
    assert heir.join
    heir.join.note_skipped(partitions)
    return Inheritance(heir, notes=tuple(notes_on_gap(live, heir)))


def inputs_for(
    log: StateLog, replica: Replica, settings: ModelSettings, read: Positions
) -> Positions:
    """Where a model of these settings reads on. A labels topic that the live one lacks is read
    from where `read` says, or else from its start."""
    inputs, names = replica.head.inputs, settings.input_topics(replica.events_topic)
    if inputs.keys() >= set(names):
        return {name: inputs[name] for name in names}
    address = replica.address
    address.refuse_own(names)
    topics = require_topics(log.cluster, names)
    refuse_unshardable(address, topics)
    known = read if is_still_held(log.cluster, read) else {}
    offsets = first_offsets(log.cluster, own_partitions(topics, address.shard), topics, None, known)
    return positions_at(offsets, topics) | {name: inputs[name] for name in names if name in inputs}


def _switch(
    log: StateLog, head: Commit, topics: dict[str, Topic], events_topic: str
) -> tuple[Address, int] | None:
    """None unless the command was given other output topics than the model has."""
    base = log.address.as_of(head.shard, head.outputs).base
    address = replace(log.address, base=base, shard=head.shard).following(head.outputs)
    address.refuse_own(list(topics))
    if address.output_topics == head.outputs:
        return None
    return address, topics[events_topic].partitions


def intervene(
    log: StateLog, decide: Callable[[Replica | None], Order], erases: bool = False
) -> Done:
    """`decide` may refuse. It is asked before the learner is fenced, and again after. If it
    `erases`, the log then begins with its new state."""
    token = secrets.token_hex(8)
    attempts: list[Done] = []  # a commit that seemed to fail may have happened

    def has_happened(replica: Replica | None) -> bool:
        return bool(replica and any(each.token == token for each in replica.pipeline.changes))

    def is_needless(replica: Replica | None) -> bool:
        order = None if has_happened(replica) else decide(replica)
        return bool(replica and order == Order(replica.head.inputs))

    def commit(writer: LogWriter, replica: Replica | None) -> None:
        with writer.checking(SettingError):
            inputs, make_state, kind, switch = decide(replica)
            if switch:
                address, partitions = switch
                writer.outputs = switch_outputs(log.cluster, address, writer.outputs, partitions)
        head, live = (replica.head, replica.pipeline) if replica else (None, None)
        if make_state is None:
            attempts.append(Done(attempts[0].before if attempts else head, inputs, None))
            writer.commit_note(Kind.SKIP, inputs)
            return
        heir = make_state()
        now_ms = log.clock.wall_ms()
        pipeline = recorded(heir.pipeline, live, kind, now_ms, token) if kind else heir.pipeline
        attempts.append(Done(head, inputs, heir._replace(pipeline=pipeline)))
        writer.commit_snapshot(Kind.REPLACE, pipeline, inputs, is_first=erases)

    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            if (head := log.head()) is None:
                decide(None)  # which may create the topic
            with closing(Follower.at_end(log, head)) as follower:
                if is_needless(follower.replica):
                    log.await_open_transactions()  # a killed command's commit may be on its way
                    follower.catch_up()
                    if (replica := follower.replica) and is_needless(replica):
                        before = attempts[0].before if attempts else replica.head
                        return Done(before, replica.head.inputs, None)
                follower.catch_up()  # what is left for after the fence holds predictions up
                writer = LogWriter(follower, COMMAND_PREFIX + secrets.token_hex(8))
            if not has_happened(follower.replica):
                commit(writer, follower.replica)
            if erases:
                writer.trim()
            if attempts[-1].inheritance:
                writer.hand_back()
            else:  # with no snapshot to go on from, a standby is ready sooner than the learner
                writer.commit_note(Kind.RESIGN)
            break
        except UnavailableError:
            if not attempts_left:
                raise
    return attempts[-1]

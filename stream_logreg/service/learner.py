"""The learner's turn: read a batch, step, and commit all that follows in one transaction."""

import logging
from collections.abc import Iterable

from stream_logreg.admin.change import with_challengers
from stream_logreg.admin.inheritance import inherit
from stream_logreg.admin.shards import refuse_other_family
from stream_logreg.changes import recorded
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.records import Records
from stream_logreg.events.setup import Setup, SetupError
from stream_logreg.kafka.protocol import Message, Offsets, Topic
from stream_logreg.kafka.stream import TopicStream, partitions_of, require_topics
from stream_logreg.log.entries import Kind
from stream_logreg.log.first_labels import first_label_times
from stream_logreg.log.first_start import move_to_other_input, refuse_if_state_was_lost
from stream_logreg.log.inputs import positions_at, resume_offsets
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica
from stream_logreg.log.topics import (
    ensure_output_topics,
    require_output_topics,
    require_unchanged,
    switch_outputs,
)
from stream_logreg.log.writer import LogWriter
from stream_logreg.outputs import PredictionMaker
from stream_logreg.result import StepResult
from stream_logreg.service.first_records import starting_offsets
from stream_logreg.service.job import Job
from stream_logreg.service.messages import messages_of
from stream_logreg.service.monitor import Monitor
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Positions, Provenance

logger = logging.getLogger(__name__)

IDLE_WAIT_S = 0.5
# Of records and features in a commit: under a second, so no standby takes work for silence.
MAX_STEP_BYTES = 12 * 2**20


class Learner:
    def __init__(
        self,
        job: Job,
        log: StateLog,
        writer: LogWriter,
        replica: Replica | None,
        state_topic: dict[str, Topic],
        ends: Offsets | None,
        monitor: Monitor,
    ) -> None:
        self._job = job
        self._log = log
        self._writer = writer
        self._monitor = monitor
        self._maker = PredictionMaker(job.threshold, job.carry)
        cluster = log.cluster
        self._inputs = require_topics(cluster, writer.inputs if replica else job.input_topics)
        partitions, last_outputs = self._inputs[job.topic].partitions, writer.outputs
        if replica is None:
            ensure_output_topics(cluster, job.address, partitions)
            self._create_model()
        else:
            self._pipeline = replica.pipeline
        with writer.checking():
            if replica:
                job.refuse_another_model(replica)
                writer.outputs = switch_outputs(cluster, job.address, last_outputs, partitions)
            self._address = job.address.following(writer.outputs)
            if not self._pipeline.model.age or replica is None:
                # Again, now that rivals can see us: two may have passed the first check at once.
                refuse_other_family(log, self._inputs)
            outputs = require_output_topics(cluster, self._address)
            self._topics = self._inputs | outputs | state_topic
            starts = resume_offsets(cluster, job.address, writer.inputs, self._inputs)
        was_refused = replica is not None and replica.head.kind is Kind.REFUSED
        if was_refused and self._pipeline.settings.differences(job.settings):
            self._pipeline = inherit(job.first_model().pipeline, self._pipeline).pipeline
            writer.commit_snapshot(Kind.REPLACE, self._pipeline, writer.inputs)
        is_new = was_refused or not (
            replica and (self._pipeline.model.age or self._pipeline.pending)
        )
        self._setup = (
            Setup(self._pipeline.settings, job.keep_going, self._pipeline.model.age)
            if is_new
            else None
        )
        self._admit_challengers()
        if ends is not None:
            # A labels topic that a change has brought was not there to be measured at the start.
            measured = {partition.topic for partition in ends}
            others = [partition for partition in starts if partition.topic not in measured]
            ends = ends | cluster.end_offsets(others) if others else ends
            ends = {partition: ends.get(partition, 0) for partition in starts}
        settings = self._pipeline.settings
        self._pipeline.first_labels_ms = first_label_times(
            cluster, log.clock, self._pipeline, starts, job.decode
        )
        self._stream = TopicStream(cluster, log.clock, settings, starts, ends, job.decode)
        self._pipeline.partitions = list(starts)
        if replica and replica.differs:
            # Its rule is not the last learner's. Followers must go on from the state that it has.
            self._commit_snapshot()
        elif writer.outputs != last_outputs:
            writer.commit_note(Kind.HEARTBEAT)  # so that the switch outlives a crash
        self._committed_s = log.clock.monotonic_s()
        monitor.show_model(self._pipeline)
        monitor.lag = self._stream.lag
        logger.info(
            "learning from %s at step %d", ", ".join(self._inputs), self._pipeline.step_count
        )
        if self._address.named_outputs:
            logger.info("publishing %s", self._address.describe_outputs())

    @property
    def finished(self) -> bool:
        return self._stream.finished

    def turn(self) -> bool:
        """Return whether anything was committed."""
        clock, are_judged = self._log.clock, self._stream.will_repeat
        records = self._stream.read(min(IDLE_WAIT_S, self._job.heartbeat_s))
        if self._setup and len(records) and not are_judged:
            records = self._judge(self._setup, records)
        if not len(records) and clock.monotonic_s() - self._committed_s < self._job.heartbeat_s:
            return False

        # After the read, so that no record of a topic that was made again is ever learned.
        require_unchanged(self._log.cluster, self._topics)
        if len(records):
            self._learn(records)
        else:
            with self._monitor.committing(Kind.HEARTBEAT, self._writer):
                self._writer.commit_note(Kind.HEARTBEAT, self._positions())
        if self._job.history.snapshot_is_due(self._writer.tail, self._pipeline.size_bytes):
            self._commit_snapshot()
        self._committed_s = clock.monotonic_s()
        self._monitor.lag = self._stream.lag
        return True

    def resign(self) -> Snapshot:
        """Let a standby take over at once. The snapshot leaves it no events to learn again."""
        require_unchanged(self._log.cluster, self._topics)
        self._commit_snapshot()
        self._writer.commit_note(Kind.RESIGN, self._positions())
        logger.info("stopped at step %d", self._pipeline.step_count)
        read = Provenance(self._writer.inputs, live_name=self._job.address.name)
        return Snapshot(self._pipeline, read)

    def _admit_challengers(self) -> None:
        """Each of `--candidate` joins once, so a restart undoes no drop and no promotion."""
        live, now_ms = self._pipeline, self._log.clock.wall_ms()
        known = {live.name, *live.challengers}.union(*(each.challengers for each in live.changes))
        if not (new := {n: each for n, each in self._job.challengers.items() if n not in known}):
            return
        try:
            pipeline, notes = with_challengers(live, new, now_ms)
        except (FatalError, SettingError) as error:
            logger.warning("going on without --candidate: %s", error)
            return
        self._pipeline = recorded(pipeline, live, "challenger", now_ms)
        self._writer.commit_snapshot(Kind.REPLACE, self._pipeline, self._writer.inputs)
        logger.info("%s", " ".join([f"{self._pipeline.changes[-1].text}.", *notes]))

    def _judge(self, setup: Setup, records: Records) -> Records:
        """Records that trickle in are too few to judge, so doubtful ones wait here for more."""
        clock, step = self._log.clock, self._pipeline.model.age
        until_s, more = clock.monotonic_s() + self._job.heartbeat_s, records
        try:
            while setup.judge(more, step) and not self.finished and clock.monotonic_s() < until_s:
                more = self._stream.read(IDLE_WAIT_S / 5)
                records = Records.concatenate([records, more])
        except SetupError:
            self._writer.commit_note(Kind.REFUSED)
            raise
        return records

    def _learn(self, records: Records) -> None:
        started_s = self._log.clock.monotonic_s()
        max_work = MAX_STEP_BYTES / (1 + len(self._pipeline.challengers))
        tracing = self._monitor.spot_check.tracing
        fields = *self._job.carry, *self._monitor.slice_fields
        extras = self._job.reasons, fields, self._job.carry if self._address.outcomes else None
        result = self._pipeline.step(records, tracing, max_work, *extras)
        served = result.as_served(self._address.base)
        self._stream.give_back(records[len(result.records) :])
        took_s, outputs = self._log.clock.monotonic_s() - started_s, self._outputs(served)
        with self._monitor.committing(Kind.LEARN, self._writer):
            self._writer.commit_step(self._pipeline, result, took_s, self._positions(), outputs)
        # Only what was committed is counted.
        self._monitor.count(self._pipeline, served)

    def _commit_snapshot(self) -> None:
        with self._monitor.committing(Kind.SNAPSHOT, self._writer):
            self._writer.commit_snapshot(Kind.SNAPSHOT, self._pipeline, self._writer.inputs)

    def _outputs(self, result: StepResult) -> dict[str, Iterable[Message]]:
        partitions = self._topics[self._address.predictions].partitions
        return messages_of(result, self._maker, self._address, partitions)

    def _positions(self) -> Positions:
        return positions_at(self._stream.offsets, self._inputs)

    def _create_model(self) -> None:
        job, cluster = self._job, self._log.cluster
        with self._writer.checking():
            # A topic that a flag names may hold a predecessor's records, and so proves no loss.
            own = self._log._replace(address=job.address.with_default_outputs())
            refuse_if_state_was_lost(own, self._job.topic, self._inputs)
        for name in job.address.named_outputs if not job.address.shard else ():
            if any(cluster.end_offsets(partitions_of(cluster.describe([name]))).values()):
                logger.warning("the model is new, and %r holds records already", name)
        self._pipeline, provenance = job.first_model()
        offsets = starting_offsets(job, self._log, self._inputs)
        positions = positions_at(offsets, self._inputs)
        if positions != provenance.topics:
            for note in move_to_other_input(self._pipeline, job.address.shard):
                logger.info("%s", note)
        self._writer.commit_snapshot(Kind.REPLACE, self._pipeline, positions)
        logger.info("created the live model %r", job.address.name)

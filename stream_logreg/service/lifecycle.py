"""The service's life: follow the state log, take over, learn, and start again after any failure.

Recovery is the same path as a first start. Nothing in memory outlives a failure, because the model
may have learned events that were never committed. To a learner, being fenced by a command or by a
rival looks like any other failure, so it first reads who has written since.
"""

import logging
import secrets
import threading
from collections import Counter
from collections.abc import Callable

from stream_logreg.admin.shards import refuse_other_family, refuse_unshardable
from stream_logreg.clock import Clock
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka.protocol import Cluster, Offsets, Partition, Topic, UndecodableError
from stream_logreg.kafka.stream import partitions_of, require_topics
from stream_logreg.log.follower import Follower
from stream_logreg.log.reader import StateLog
from stream_logreg.log.takeover import Contender, Holder
from stream_logreg.log.topics import ensure_state_topic, require_unchanged
from stream_logreg.log.writer import LogWriter
from stream_logreg.service.first_records import judge_backlog
from stream_logreg.service.job import Job
from stream_logreg.service.learner import Learner
from stream_logreg.service.monitor import Monitor, Role
from stream_logreg.service.recovery import Recovery, StoppedError
from stream_logreg.store.format import Snapshot

logger = logging.getLogger(__name__)

DECODE_ATTEMPTS = 3


class Service:
    def __init__(
        self,
        job: Job,
        connect: Callable[[], Cluster],
        monitor: Monitor,
        clock: Clock,
        stop: threading.Event,
        on_restored: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_restored` is called when the log proves to hold a model."""
        self._on_restored = on_restored
        self._job = job
        self._monitor = monitor
        self._clock = clock
        self._stop = stop
        self._contender = Contender(secrets.token_hex(8), job.takeover_after_s, job.heartbeat_s)
        self._ends_at_start: Offsets | None = None  # None until the broker has first answered
        self._recovery = Recovery(
            connect, job.address, clock, stop, monitor.readings, monitor.turned
        )
        self._undecodable: Counter[tuple[Partition, int]] = Counter()

    def run(self) -> Snapshot | None:
        """Return the committed model, if one is in memory, once told to stop or at the end."""
        return self._recovery.run(self._serve, self._note_failure)

    def _serve(self, log: StateLog) -> Snapshot | None:
        job, cluster = self._job, log.cluster
        # A live model may have left the labels topic that the flags name.
        is_new = not cluster.describe([job.address.state.topic])
        inputs = require_topics(cluster, job.input_topics if is_new else [job.topic])
        inputs |= cluster.describe(job.input_topics)
        refuse_unshardable(job.address, inputs)
        if self._ends_at_start is None:
            self._ends_at_start = cluster.end_offsets(partitions_of(inputs))
        state_topic = {job.address.state.topic: ensure_state_topic(cluster, job.address)}

        follower = self._follow_successor(log) or Follower.at_end(log, log.head())
        if follower.replica is None:
            inputs = require_topics(cluster, job.input_topics)
            refuse_other_family(log, inputs)
            job = judge_backlog(job, log, inputs)
        if not self._stand_by(follower, state_topic):
            return follower.replica.snapshot if follower.replica else None

        if follower.replica and follower.replica.differs:
            # Restoring anew undoes a fault of this machine's, though not a change of the rule.
            follower.close()
            follower = Follower.at_end(log, log.head())
        writer = LogWriter(follower, self._contender.begin_term(self._clock.wall_ms()), job.history)
        ends = self._ends_at_start if job.run.until_end else None
        learner = Learner(job, log, writer, follower.replica, state_topic, ends, self._monitor)
        self._monitor.become(Role.LEARNER)
        while not self._stop.is_set() and not learner.finished:
            self._monitor.turned()
            began_ms = self._clock.wall_ms()
            if learner.turn():
                self._contender.note_commit(began_ms)
                self._recovery.succeeded()
        return learner.resign()

    def _follow_successor(self, log: StateLog) -> Follower | None:
        """After a failure as the writer. Returns a follower if a command brings a new state, which
        spares restoring the one that it replaces."""
        if (term := self._contender.term) is None:
            return None
        follower = Follower.after(log, term.token, term.held_ms)
        # Whoever fenced this instance says so in a moment. To take over first would fence it back.
        unchanged = follower.tenure
        while follower.tenure == unchanged and not follower.is_silent(self._job.heartbeat_s / 2):
            follower.poll()
        self._contender.term = None
        if follower.tenure.interrupted == term.token:
            logger.info("pausing for an operator's command")
        elif term.failure:
            self._recovery.report(term.failure)
        while not follower.replica and follower.tenure.holder is Holder.COMMAND:
            if follower.is_silent(self._job.takeover_after_s / 2):
                self._contender.note_half_waited(follower.tenure)
                break
            follower.poll()
        if follower.replica and follower.tenure.interrupted:
            return follower
        follower.close()
        return None

    def _stand_by(self, follower: Follower, state_topic: dict[str, Topic]) -> bool:
        """Follow the log. Return True to take over, and False to stop."""
        log, checked_s = follower.log, self._clock.monotonic_s()
        while not self._stop.is_set():
            if follower.replica:
                self._on_restored()
                self._job.refuse_another_model(follower.replica)
                self._monitor.show_model(follower.replica.pipeline)
            if not (patience_s := self._contender.patience_s(follower.tenure)):
                return True
            if not self._contender.is_interrupted(follower.tenure):
                self._monitor.become(Role.STANDBY)

            try:
                if follower.is_silent(patience_s):
                    require_unchanged(log.cluster, state_topic)
                    logger.warning("no commit for %.1f s: taking over", follower.silence_s)
                    return True
                if self._clock.monotonic_s() - checked_s >= self._job.takeover_after_s:
                    require_unchanged(log.cluster, state_topic)
                    follower.catch_up()
                    checked_s = self._clock.monotonic_s()
                    if follower.silence_s > self._job.takeover_after_s + self._job.heartbeat_s:
                        logger.warning(
                            "not taking over: %s", log.describe_blockage(follower.silence_s)
                        )
                follower.poll()
            except StoppedError:
                break
        return False

    def _note_failure(self, error: UnavailableError) -> bool:
        """Returns whether it may be a command's doing, which only the log can tell."""
        if self._ends_at_start is None:
            raise error  # a broker that has never answered is more likely a wrong address
        self._monitor.recovering()
        if isinstance(error, UndecodableError):
            partition, _ = place = error.partition, error.offset
            self._undecodable[place] += 1
            if self._undecodable[place] >= DECODE_ATTEMPTS:
                raise FatalError(
                    f"{error}. Try the other --client, or pass over that batch with"
                    f" `{self._job.address.command('skip')}"
                    f" --past {partition.topic}:{partition.number}:{error.next_offset - 1}`"
                )
        if earlier := self._contender.note_failure(error):
            self._recovery.report(earlier)
        return self._contender.term is not None

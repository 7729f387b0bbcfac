"""The service's life: follow the state log, take over, learn, and start again after any failure.

Recovery is the same path as a first start. Nothing in memory outlives a failure, because the model
may have learned events that were never committed.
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
    ) -> None:
        self._job = job
        self._monitor = monitor
        self._clock = clock
        self._stop = stop
        self._instance = secrets.token_hex(8)
        self._takeovers = 0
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

        follower = Follower.at_end(log, log.head())
        if follower.replica is None:
            inputs = require_topics(cluster, job.input_topics)
            refuse_other_family(log, inputs)
            judge_backlog(job, log, inputs)
        if not self._stand_by(follower, state_topic):
            return follower.replica.snapshot if follower.replica else None

        if follower.replica and follower.replica.differs:
            # Restoring anew undoes a fault of this machine's, though not a change of the rule.
            follower.close()
            follower = Follower.at_end(log, log.head())
        self._takeovers += 1
        writer = LogWriter(follower, f"{self._instance}/{self._takeovers}", job.history)
        ends = self._ends_at_start if job.run.until_end else None
        learner = Learner(job, log, writer, follower.replica, state_topic, ends, self._monitor)
        self._monitor.become(Role.LEARNER)
        while not self._stop.is_set() and not learner.finished:
            self._monitor.turned()
            if learner.turn():
                self._recovery.succeeded()
        return learner.resign()

    def _stand_by(self, follower: Follower, state_topic: dict[str, Topic]) -> bool:
        """Follow the log. Return True to take over, and False to stop."""
        checked_s = self._clock.monotonic_s()
        while not self._stop.is_set():
            if follower.replica:
                self._job.refuse_another_model(follower.replica)
                self._monitor.show_model(follower.replica.pipeline)
            if follower.writer is None or follower.writer.startswith(self._instance):
                return True
            self._monitor.become(Role.STANDBY)

            silent = follower.silence_s >= self._job.takeover_after_s
            if silent or self._clock.monotonic_s() - checked_s >= self._job.takeover_after_s:
                # Silence counts only at the log's end, with the broker reachable.
                require_unchanged(follower.log.cluster, state_topic)
                follower.catch_up()
                checked_s = self._clock.monotonic_s()
                if follower.silence_s >= self._job.takeover_after_s:
                    logger.warning("no commit for %.1f s: taking over", follower.silence_s)
                    return True
            try:
                follower.poll()
            except StoppedError:
                break
        return False

    def _note_failure(self, error: UnavailableError) -> None:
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

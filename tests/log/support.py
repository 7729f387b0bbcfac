"""The service on the in-memory log, with a clock that never waits."""

import threading
from contextlib import nullcontext
from unittest.mock import patch

from stream_logreg.config.model import ModelSettings
from stream_logreg.config.process import RunSettings
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, decode_entry
from stream_logreg.log.reader import StateLog
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.job import Job
from stream_logreg.service.learner import Learner
from stream_logreg.service.lifecycle import Service
from stream_logreg.service.monitor import Monitor
from stream_logreg.store.format import Snapshot
from tests.simulation.memory import MemoryKafka
from tests.support import encoded

ADDRESS = Address("events")
STATE = ADDRESS.state


class QuickClock:
    now_s = 0.0

    def monotonic_s(self):
        return self.now_s

    def wall_ms(self):
        return int(self.now_s * 1000)

    def sleep(self, seconds):
        self.now_s += max(seconds, 1e-3)


def memory_kafka():
    kafka = MemoryKafka(QuickClock())
    kafka.connect().create("events", 1, 1, {})
    return kafka


def state_log(kafka):
    return StateLog(kafka.connect(), ADDRESS, kafka.clock)


def commits(kafka):
    entries = map(decode_entry, kafka.committed(STATE.topic))
    return [entry for entry in entries if isinstance(entry, Commit)]


def service(kafka, settings=None, address=ADDRESS, **options):
    settings = settings or ModelSettings()
    fresh = Snapshot(Pipeline(settings))
    job = Job(address, "events", settings, lambda: fresh, RunSettings(until_end=True), **options)
    monitor = Monitor("events", settings, 0.5, kafka.clock)
    return Service(job, kafka.connect, monitor, kafka.clock, threading.Event())


def learn(kafka, events, settings=None, killed=False, **options):
    """The learner's pipeline after these events. One that is `killed` writes nothing more."""
    kafka.append("events", [(0, None, encoded(event), None) for event in events])
    dying = patch.object(Learner, "resign", lambda self: Snapshot(self._pipeline))
    with dying if killed else nullcontext():
        return service(kafka, settings, **options).run().pipeline

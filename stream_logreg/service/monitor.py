"""What a process tells the outside: its metrics, its health, and a progress line."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.metadata import version

import numpy as np

from stream_logreg.clock import Clock
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.records import Reason
from stream_logreg.join.join import JoinOutcome
from stream_logreg.kafka.protocol import Offsets
from stream_logreg.log.entries import Kind
from stream_logreg.log.writer import LogWriter
from stream_logreg.metrics.readings import Readings
from stream_logreg.pipeline import Outcome, Pipeline
from stream_logreg.replay.cautions import reading_cautions
from stream_logreg.service.quality import Quality

log = logging.getLogger(__name__)

PROGRESS_EVERY_S = 10.0
# Several client deadlines can pass in one turn of a loop that is alive and well.
STUCK_AFTER_S = 120.0
ADVISE_AFTER_EVENTS = 200
VERSION = version("stream_logreg")


class Role(StrEnum):
    RESTORING = "restoring"
    STANDBY = "standby"
    LEARNER = "learner"


class Monitor:
    def __init__(self, name: str, settings: ModelSettings, threshold: float, clock: Clock) -> None:
        self.readings = readings = Readings(name)
        self.role: Role | None = None
        self._clock = clock
        self._quality = Quality(readings, settings, threshold)
        self._turned_s = self._reported_s = clock.monotonic_s()
        self._reported_events = 0
        self._has_advised = False
        self._lag: Offsets = {}
        window = settings.join.label_window
        self._labels_due_s = clock.wall_ms() / 1000 + window.total_seconds() if window else None

        # A counter that appears only with its first increase hides that increase from `rate`.
        for counter in ("events", "predictions", "learned", "recoveries", "state_written_bytes"):
            readings.set(counter, 0)
        readings.set("numbers_read_from_text", 0)
        readings.set("river_checked_events", 0)
        readings.observe("prediction_delay_seconds", [])
        for kind in (Kind.LEARN, Kind.SNAPSHOT, Kind.HEARTBEAT):
            readings.observe("commit_duration_seconds", [], kind)
        for reason in Reason:
            readings.set("rejected", 0, reason)
        if window:
            readings.set("join_max_pending", settings.join.max_pending)
            for outcome in JoinOutcome:
                readings.set("join", 0, outcome)
        readings.set("max_features", settings.events.max_features)
        readings.set("build_info", 1, VERSION)
        self.become(Role.RESTORING)

    def is_alive(self) -> bool:
        return self._clock.monotonic_s() - self._turned_s < STUCK_AFTER_S

    def is_ready(self) -> bool:
        return self.role is not Role.RESTORING

    def turned(self) -> None:
        self._turned_s = self._clock.monotonic_s()
        if self._turned_s - self._reported_s >= PROGRESS_EVERY_S:
            self.report_progress()

    def become(self, role: Role) -> None:
        if role is self.role:
            return
        self.role = role
        if role is Role.STANDBY:
            log.info("standing by: another instance is the learner, or was a moment ago")
        with self.readings.lock:
            self._quality.is_current = role is Role.LEARNER
            for each in Role:
                self.readings.set("role", int(each is role), each)

    def recovering(self) -> None:
        with self.readings.lock:
            self.become(Role.RESTORING)
            self.readings.add("recoveries", 1)
            self.show_lag({})

    def show_lag(self, lag: Offsets) -> None:
        self._lag = lag
        with self.readings.lock:
            self.readings.clear("lag_records")
            for partition, records in lag.items():
                self.readings.set("lag_records", records, partition.topic, str(partition.number))

    def show_model(self, pipeline: Pipeline) -> None:
        with self.readings.lock:
            self.readings.set("step", pipeline.model.step)
            self.readings.set("features", len(pipeline.vocabulary))
            self.readings.set("join_pending", pipeline.join.pending if pipeline.join else None)
            due_s = None if pipeline.model.step else self._labels_due_s
            self.readings.set("first_labels_due_timestamp_seconds", due_s)
            for lane, share in pipeline.model.lane_shares().items():
                self.readings.set("lane_share", share, lane)

    def checked_against_river(self, events: int, difference: float) -> None:
        with self.readings.lock:
            self.readings.add("river_checked_events", events)
            largest = max(self.readings.get("river_difference"), difference)
            self.readings.set("river_difference", largest)

    @contextmanager
    def committing(self, kind: Kind, writer: LogWriter) -> Iterator[None]:
        started_s, log_bytes = self._clock.monotonic_s(), writer.log_bytes
        yield
        with self.readings.lock:
            took_s = self._clock.monotonic_s() - started_s
            self.readings.observe("commit_duration_seconds", [took_s], kind)
            self.readings.set("last_commit_timestamp_seconds", self._clock.wall_ms() / 1000)
            self.readings.add("state_written_bytes", writer.log_bytes - log_bytes)

    def count(self, pipeline: Pipeline, outcome: Outcome) -> None:
        """Count a step, once it is committed."""
        batch, readings = outcome.batch, self.readings
        times_ms = np.array([e.record.time_ms or 0 for e in batch.events if e.record], np.int64)
        with readings.lock:
            readings.add("events", batch.record_count)
            readings.add("predictions", len(times_ms))
            readings.add("learned", int(batch.labelled_rows.sum()))
            readings.add("numbers_read_from_text", batch.numbers_read_from_text)
            for join_outcome, count in batch.join_counts.items():
                readings.add("join", count, join_outcome)
            for reason, count in Counter(each.reason for each in batch.rejections).items():
                readings.add("rejected", count, reason)
            delays_s = np.maximum(self._clock.wall_ms() - times_ms[times_ms > 0], 0) / 1000
            readings.observe("prediction_delay_seconds", delays_s)
            self._quality.add(outcome)
            self.show_model(pipeline)
        if not self._has_advised and readings.get("predictions") >= ADVISE_AFTER_EVENTS:
            self._has_advised = True
            _advise(pipeline)
        if batch.numbers_read_from_text:
            log.warning("a numeric field arrives as strings, which are read as numbers")

    def report_progress(self) -> None:
        """Log one line, unless nothing has happened since the last."""
        now_s, events = self._clock.monotonic_s(), self.readings.get("events")
        if events > self._reported_events:
            rate = (events - self._reported_events) / max(now_s - self._reported_s, 1e-3)
            parts = [
                f"{events:,} events ({rate:,.0f}/s)",
                f"{self.readings.get('learned'):,} learned",
            ]
            for reason in Reason:
                if count := self.readings.get("rejected", reason):
                    parts.append(f"{count:,} rejected as {reason}")
            parts += self._quality.describe()
            if self._lag:
                parts.append(f"lag {sum(self._lag.values()):,}")
            log.info("%s", ", ".join(parts))
        self._reported_s, self._reported_events = now_s, events


def _advise(pipeline: Pipeline) -> None:
    """Settings are likeliest to be wrong in a new model, which is also quick to look through."""
    if not pipeline.model.step and not pipeline.join:
        log.warning("no event so far had a label; `replay` lists the fields, and see --label")
    if pipeline.model.step < 100_000:
        for caution in reading_cautions(pipeline):
            log.warning("%s", caution)

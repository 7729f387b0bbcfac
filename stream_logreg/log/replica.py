"""The fold: state = step(… step(step(snapshot, commit 1), commit 2) …).

Standbys, `serve`, `--at` and the audit all rebuild a model by `Replica.apply`.
"""

import logging
from contextlib import AbstractContextManager
from typing import Any

from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind
from stream_logreg.log.reader import Committed, StateLog
from stream_logreg.model.rule import RULE_VERSION
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot, decode_commit, decode_snapshot, state_digest
from stream_logreg.store.provenance import Provenance

logger = logging.getLogger(__name__)


class Replica:
    """The state as of the commit `head`. It begins with a commit that holds a snapshot."""

    def __init__(self, log: StateLog, first: Commit, payload: bytearray) -> None:
        self._log = log
        self.head = first
        self.snapshots = first.snapshots
        self.pipeline = self._load(payload)
        self.differs = False  # from the learner's state, as far as the digests have shown
        self.first_difference: int | None = None  # the commit that first showed one with no cause

    def apply(self, committed: Committed, lock: AbstractContextManager[Any]) -> None:
        """`lock` is held while the pipeline changes in place."""
        commit, payload = committed
        if commit.number != self.head.number + 1 or (commit.chunks and payload is None):
            raise self._log.damaged(f"commit {self.head.number + 1} is missing or not whole")
        self.head = commit
        if payload is None:
            return
        if commit.kind is Kind.LEARN:
            repeat = decode_commit(payload, self._source)
            with lock:
                digest = repeat(self.pipeline)
            self._compare(digest)
            return
        if commit.kind is Kind.SNAPSHOT and commit.digest is not None:
            self._compare(state_digest(self.pipeline))
        if commit.kind is Kind.REPLACE or self.differs:
            self.pipeline, self.differs = self._load(payload), False
        self.snapshots = commit.snapshots

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.pipeline, Provenance(self.head.inputs, live_name=self._log.address.name)
        )

    @property
    def address(self) -> Address:
        return self._log.address.as_of(self.head.shard, self.head.outputs)

    @property
    def events_topic(self) -> str:
        [topic] = self.head.inputs.keys() - {self.pipeline.settings.join.labels_topic}
        return topic

    def _compare(self, digest: int | None) -> None:
        if digest == self.head.digest or self.differs:
            return
        self.differs = True
        if self.head.rule_version != RULE_VERSION:
            logger.info("%s was learned under another release's rule", self._source)
            return
        self.first_difference = self.first_difference or self.head.number
        self._log.on_difference()
        logger.warning(
            "this copy of the model differs from the learner's at %s, until a snapshot replaces it",
            self._source,
        )

    def _load(self, payload: bytearray) -> Pipeline:
        return decode_snapshot(payload, self._source).pipeline

    @property
    def _source(self) -> str:
        return f"commit {self.head.number} of {self._log.address.state.topic!r}"

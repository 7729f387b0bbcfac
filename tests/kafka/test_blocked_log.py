"""An open transaction hides the state log's tail. A follower still knows who is alive."""

import pytest

from stream_logreg.errors import UnavailableError
from stream_logreg.log import reader
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Kind
from stream_logreg.log.follower import Follower
from stream_logreg.log.reader import StateLog
from stream_logreg.log.takeover import COMMAND_PREFIX
from stream_logreg.log.writer import LogWriter
from stream_logreg.pipeline import Pipeline
from tests.kafka.support import eventually, make, plain
from tests.support import settings

PATIENCE_S = 0.3


def test_a_hidden_learner_is_left_alone_until_it_dies(cluster, topic, monkeypatch):
    monkeypatch.setattr(reader, "POLL_S", 0.05)
    log = StateLog(cluster, Address(topic))
    make(cluster, state := log.address.state.topic)
    learner = LogWriter(Follower(log, None), "learner/1")
    learner.commit_snapshot(Kind.REPLACE, Pipeline(settings(no_derive=True)), {})
    standby, other = Follower.at_end(log, log.require_head()), cluster.fence(f"{topic}-other")

    other.send(state, plain(b"another program's"))
    other.flush()
    while standby.silence_s < 2 * PATIENCE_S:
        learner.commit_note(Kind.HEARTBEAT)
        standby.poll()
        assert not standby.is_silent(PATIENCE_S)
    monkeypatch.setattr(reader, "OPEN_TRANSACTION_S", 0.1)
    with pytest.raises(UnavailableError, match="a transaction has been open"):
        LogWriter(Follower(log, None), f"{COMMAND_PREFIX}1")
    learner.commit_note(Kind.HEARTBEAT)  # so it was not fenced
    other.commit(topic, {})

    # It dies with a transaction of its own open.
    last = learner._number
    learner._transactor.send(state, plain(b"never committed"))
    learner._transactor.flush()
    eventually(lambda: standby.poll() or standby.is_silent(PATIENCE_S))
    assert log.end_offset() < log.written_offset()
    LogWriter(standby, "standby/1")
    assert standby.replica.head.number == last
    with pytest.raises(UnavailableError):
        learner.commit_note(Kind.HEARTBEAT)

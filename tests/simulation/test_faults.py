"""To repeat a failure: `Scenario(seed).run()`."""

from collections import Counter

import pytest

from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.log import retention, writer
from stream_logreg.log.follower import Follower
from stream_logreg.service.learner import Learner
from tests.simulation.scenario import Scenario


@pytest.fixture(autouse=True)
def small_log(monkeypatch):
    """Makes tiny models write many snapshots, each of several chunks and transactions."""
    monkeypatch.setattr(writer, "CHUNK_BYTES", 400)
    monkeypatch.setattr(writer, "CHUNKS_IN_A_TRANSACTION", 2)
    monkeypatch.setattr(retention, "MIN_BYTES_BETWEEN_SNAPSHOTS", 5000)


def run_seeds(seeds):
    faults = Counter()
    for seed in seeds:
        try:
            faults += Scenario(seed).run().world.faults
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return faults


@pytest.mark.parametrize(
    "seeds",
    [
        range(250),
        range(250, 500),
        *(
            pytest.param(range(first, first + 2000), marks=pytest.mark.exhaustive)
            for first in range(0, 20_000, 2000)
        ),
    ],
    ids=str,
)
def test_faults_change_nothing(seeds):
    faults = run_seeds(seeds)
    for fault in ("crash", "error", "freeze"):
        for call in ("fence", "send", "commit", "trim", "poll"):
            assert faults[fault, "before", call]
            assert faults[fault, "after", call]
    assert faults["delay", "during", "commit"]


def test_a_seed_repeats_its_run():
    first, second = (Scenario(7).run().world for _ in range(2))
    assert (first.now_s, first.faults) == (second.now_s, second.faults)


def some_seed_ends_in(failure):
    for seed in range(200):
        try:
            Scenario(seed).run()
        except Exception as error:
            if isinstance(error, failure):
                return True
    return False


def test_reading_the_state_before_fencing_is_caught(monkeypatch):
    monkeypatch.setattr(Follower, "read_through_takeover", lambda self, token: None)
    assert some_seed_ends_in(FatalError)  # a commit is missing from the log


def test_carrying_on_after_an_abort_is_caught(monkeypatch):
    learn = Learner._learn

    def abort_and_learn_again(self, records):
        number = self._writer._number
        try:
            learn(self, records)
        except UnavailableError:
            transactor = self._writer._transactor._target
            if not transactor.transaction or transactor.kafka.holders["events"] is not transactor:
                raise
            self._writer._transactor = self._log.cluster.fence("events")
            self._writer._number = number
            learn(self, records)

    monkeypatch.setattr(Learner, "_learn", abort_and_learn_again)
    assert some_seed_ends_in(AssertionError)  # the predictions are not the unbroken run's

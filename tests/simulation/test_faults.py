"""To repeat a failure: `Scenario(seed).run()`."""

import gc
import itertools
import logging
from collections import Counter
from datetime import timedelta

import pytest

from stream_logreg.config.model import JoinSettings, ModelSettings
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.join import matching
from stream_logreg.log import retention, writer
from stream_logreg.log.follower import Follower
from stream_logreg.service import learner
from stream_logreg.service.learner import Learner
from stream_logreg.service.memory import returning_free_memory
from tests.simulation.changes import CalmChanges, Changes, EarlyChanges
from tests.simulation.gaps import FalseNegativeError, Gaps
from tests.simulation.late_labels import LateLabels
from tests.simulation.recording import Recording
from tests.simulation.scenario import ADDRESS, Scenario
from tests.simulation.world import Killed


@pytest.fixture(autouse=True)
def small_log(monkeypatch):
    """Makes tiny models write many snapshots of several chunks and transactions, and cut steps."""
    monkeypatch.setattr(writer, "CHUNK_BYTES", 400)
    monkeypatch.setattr(writer, "CHUNKS_IN_A_TRANSACTION", 2)
    monkeypatch.setattr(learner, "MAX_STEP_BYTES", 250)
    monkeypatch.setattr(retention, "MIN_BYTES_BETWEEN_SNAPSHOTS", 5000)


@pytest.fixture(autouse=True)
def no_captured_log(caplog):
    """pytest would keep each logged error, and through its traceback a model: gigabytes in all."""
    caplog.set_level(logging.CRITICAL, "stream_logreg")


@pytest.fixture(autouse=True)
def level_memory():
    """Thousands of worlds would leave gigabytes of the heap free, and yet held."""
    with returning_free_memory():
        yield


def run_seeds(seeds, scenario=Scenario):
    for seed in seeds:
        if seed % 100 == 99:
            gc.collect()  # a world is a cycle, and holds large arrays
        try:
            yield scenario(seed).run()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


KINDS_OF_FAULT = {
    ("delay", "during", "commit"),
    *itertools.product(
        ("crash", "error", "freeze"),
        ("before", "after"),
        ("fence", "send", "commit", "trim", "poll"),
    ),
}


def test_faults_change_nothing():
    """For 60 seeds, and then until each kind of fault has struck."""
    unseen = set(KINDS_OF_FAULT)
    for count, each in enumerate(run_seeds(range(250)), 1):
        unseen -= each.world.faults.keys()
        if count >= 60 and not unseen:
            break
    assert not unseen


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(0, 20_000, 2000))
def test_faults_change_nothing_for_many_seeds(first):
    faults = sum((each.world.faults for each in run_seeds(range(first, first + 2000))), Counter())
    assert faults.keys() >= KINDS_OF_FAULT


@pytest.mark.parametrize(
    "seeds",
    [
        range(30),
        *(pytest.param(range(n, n + 1000), marks=pytest.mark.exhaustive) for n in (1000, 2000)),
    ],
    ids=str,
)
def test_a_label_that_is_in_time_by_its_own_clock_is_never_lost(seeds):
    commands = {command for each in run_seeds(seeds, LateLabels) for command in each.commands}
    assert commands == {"rollback", "reset", "skip"}


@pytest.mark.parametrize(
    "seeds",
    [[*range(6), 1095, 1175], pytest.param(range(1000, 1500), marks=pytest.mark.exhaustive)],
    ids=str,
)
def test_a_label_in_time_is_never_learned_as_a_negative(seeds):
    mishaps = {mishap for each in run_seeds(seeds, Gaps) for mishap in each.mishaps}
    assert mishaps == {*Gaps.commands, *Gaps.faults}


@pytest.mark.parametrize(
    "seeds", [range(10), pytest.param(range(1000, 3000), marks=pytest.mark.exhaustive)], ids=str
)
def test_faults_during_changes_change_nothing(seeds):
    assert all(each.world.faults for each in run_seeds(seeds, Changes))


@pytest.mark.parametrize(
    "seeds", [range(6), pytest.param(range(1000, 1500), marks=pytest.mark.exhaustive)], ids=str
)
def test_faults_change_nothing_in_early_learning_and_eviction(seeds):
    seen = sum((each.seen for each in run_seeds(seeds, EarlyChanges)), Counter())
    assert min(seen[each] for each in ("share", "taken back", "evicted", "withdrawn")) > 0


@pytest.mark.parametrize(
    "seeds", [range(10), pytest.param(range(1000, 1500), marks=pytest.mark.exhaustive)], ids=str
)
def test_faults_change_nothing_in_recording_and_forgetting(seeds):
    assert sum(each.world.faults.total() for each in run_seeds(seeds, Recording)) > len(seeds)


@pytest.mark.parametrize("stride", [19, pytest.param(1, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("fault", [Killed, UnavailableError])
def test_a_command_may_fail_before_or_after_each_of_its_calls(fault, stride):
    """Each run plants the fault at the same call of every command."""
    for call in itertools.count(0, stride):
        if not Changes(call, planted=(call, fault)).run().struck:
            break
    assert call > 30


@pytest.mark.parametrize("seed", range(3))
def test_a_learner_goes_on_after_each_command_and_nobody_is_fenced_back(seed, monkeypatch):
    scenario, fencers, init = CalmChanges(seed), [], writer.LogWriter.__init__

    recoveries = []

    def count_recoveries():
        return sum(each.readings.get("recoveries") for each in scenario.monitors)

    def noting(self, follower, token, *rest):
        if token.startswith("command"):
            recoveries.append(count_recoveries())
        if not scenario.over:
            fencers.append(token.partition("/")[0])
        init(self, follower, token, *rest)

    monkeypatch.setattr(writer.LogWriter, "__init__", noting)
    scenario.run()
    *_, winner = at_start = fencers[: fencers.index("command")]
    assert len(at_start) == len(set(at_start)) == 3
    assert fencers == [*at_start, *["command", winner] * 4]
    assert count_recoveries() == recoveries[0] >= 2


class StraysAfterManySteps(Scenario):
    """A backlog whose labels are yet to come, so that the settings are on trial throughout."""

    def choose(self):
        return 1, ModelSettings(join=JoinSettings(timedelta(hours=1)))

    def feed(self):
        events = [b'{"id": %d, "time": 1000, "features": {"x": 1}}' % n for n in range(8)]
        values = [*events, *[b"not JSON"] * 6]
        self.world.kafka.append("events", [(0, None, value, None) for value in values])


def test_a_few_strays_stop_no_new_model_however_its_first_steps_are_cut():
    for each in run_seeds(range(3), StraysAfterManySteps):
        assert len(each.world.kafka.committed(ADDRESS.dead_letters)) == 6


def test_a_seed_repeats_its_run():
    first, second = (Scenario(7).run().world for _ in range(2))
    assert (first.now_s, first.faults) == (second.now_s, second.faults)


def some_seed_ends_in(failure, scenario=Scenario):
    for seed in range(200):
        try:
            scenario(seed).run()
        except Exception as error:
            if isinstance(error, failure):
                return True
    return False


def test_reading_the_state_before_fencing_is_caught(monkeypatch):
    monkeypatch.setattr(Follower, "read_through_takeover", lambda self, token: None)
    assert some_seed_ends_in(FatalError)  # a commit is missing from the log


def plant_in_join(monkeypatch, spoil):
    """Compiled code cannot be patched, so the fault is in what it is given."""
    process = matching.process

    def spoiled(turn, given, *others):
        spoil(turn.state, given)
        return process(turn, given, *others)

    monkeypatch.setattr(matching, "process", spoiled)


def test_closing_windows_by_the_fastest_partition_is_caught(monkeypatch):
    plant_in_join(monkeypatch, lambda state, given: given.partitions.fill(0))
    assert some_seed_ends_in(AssertionError, LateLabels)  # a label was lost


@pytest.mark.parametrize(
    "spoil",
    [
        lambda state, _: state.watch["gap_end_ms"].fill(-1),
        lambda state, _: state.clocks["records"].fill(0),
    ],
    ids=["learning across a gap", "believing a leap at once"],
)
def test_a_negative_from_an_unwatched_window_is_caught(monkeypatch, spoil):
    plant_in_join(monkeypatch, spoil)
    assert some_seed_ends_in(FalseNegativeError, Gaps)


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

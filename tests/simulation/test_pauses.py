"""How long learning stops, in simulated seconds, among deaths, commands and other programs."""

import itertools
from contextlib import suppress
from dataclasses import replace

import pytest

from stream_logreg.admin.change import change
from stream_logreg.config.model import ModelSettings
from stream_logreg.config.process import RunSettings
from stream_logreg.errors import UnavailableError
from stream_logreg.log.entries import Commit, Kind, decode_entry
from stream_logreg.log.reader import StateLog
from stream_logreg.log.retention import History
from stream_logreg.log.writer import LogWriter
from stream_logreg.service.learner import Learner
from tests.admin.support import request
from tests.simulation.scenario import ADDRESS, Scenario
from tests.simulation.world import Killed


class Steady(Scenario):
    """Default timeouts, five events a second, and no fault but what `operate` does after 15 s."""

    def __init__(self, instances, operate):
        super().__init__(0)
        self.instances, self.operate = (instances,), operate
        self.job = replace(self.job, run=RunSettings(), history=History())

    def choose(self):
        return 1, ModelSettings()

    def supervise(self):
        self.world.fault_rate = 0
        super().supervise()

    def feed(self):
        self.world.after(15, lambda: self.world.spawn(lambda: self.operate(self)))
        for number in range(200):
            self.world.kafka.append("events", [(0, None, b'{"x": %d, "label": 1}' % number, None)])
            self.world.sleep(0.2)

    def change(self, l2):
        change(StateLog(self.world.connect(), ADDRESS, self.world), request(l2=l2))

    def check(self):
        entries = list(map(decode_entry, self.world.kafka.committed(ADDRESS.state.topic)))
        late_ms = self.world.wall_ms() - 1000 * (self.world.now_s - 10)  # once they have settled
        late = [e for e in entries if isinstance(e, Commit) and e.time_ms > late_ms]
        self.learners = {e.token for e in late if e.kind is Kind.LEARN}
        times = [e.time_ms for e in entries if isinstance(e, Commit) and e.kind is Kind.LEARN]
        self.pause_s = max(after - before for before, after in itertools.pairwise(times)) / 1000


class Blocked(Scenario):
    """The usual faults and checks, while another program's transactions come and go."""

    def feed(self):
        self.world.after(2, lambda: self.world.spawn(self.intrude))
        super().feed()

    def intrude(self):
        for _ in range(4):
            block(self.world, self.world.random.uniform(0, 4))
            self.world.sleep(self.world.random.uniform(0, 1))


def die(*_, **__):
    raise Killed


def block(world, open_s, name="other"):
    """As another program, hold a transaction open on the state topic."""
    with suppress(UnavailableError):  # the topic may not exist yet
        other = world.kafka.connect().fence(name)
        other.send(ADDRESS.state.topic, [(0, None, b"another program's", None)])
        world.sleep(open_s)
        other.commit(name, {})


def kill_the_learner(scenario, monkeypatch, at=(Learner, "turn")):
    with monkeypatch.context() as patch:
        patch.setattr(*at, die)
        scenario.world.sleep(1)


@pytest.mark.parametrize(("commands", "longest_s"), [(1, 6), (6, 5)])
def test_commands_do_not_keep_a_dead_learners_place_for_it(commands, longest_s, monkeypatch):
    def operate(scenario):
        kill_the_learner(scenario, monkeypatch)
        for number in range(commands):
            scenario.change(1e-6 * (number + 1))
            scenario.world.sleep(3)

    assert 1 < Steady(2, operate).run().pause_s < longest_s


def test_a_killed_command_holds_a_learner_up_for_one_timeout(monkeypatch):
    def operate(scenario):
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(LogWriter, "commit_snapshot", die)
            scenario.change(1e-6)

    assert 9 < Steady(1, operate).run().pause_s < 11.5


def test_a_learner_behind_another_programs_transaction_is_not_fenced():
    scenario = Steady(3, lambda scenario: block(scenario.world, 24)).run()
    assert scenario.pause_s < 1
    assert len(scenario.learners) == 1


def test_a_command_waits_for_that_transaction_before_it_fences():
    def operate(scenario):
        scenario.world.spawn(lambda: block(scenario.world, 20))
        scenario.world.sleep(1)
        scenario.change(1e-6)

    assert Steady(2, operate).run().pause_s < 2


def test_a_learner_that_dies_with_its_transaction_open_is_replaced_in_time(monkeypatch):
    def operate(scenario):
        kill_the_learner(scenario, monkeypatch, (LogWriter, "_commit"))

    assert 10 < Steady(2, operate).run().pause_s < 12


def test_a_learner_that_dies_behind_a_transaction_is_replaced_once_that_ends(monkeypatch):
    def operate(scenario):
        scenario.world.spawn(lambda: block(scenario.world, 18))
        scenario.world.sleep(2)
        kill_the_learner(scenario, monkeypatch)

    assert 15 < Steady(2, operate).run().pause_s < 18


@pytest.mark.parametrize("open_s", [0, 3])
def test_another_programs_records_do_not_keep_a_dead_learners_place(open_s, monkeypatch):
    def operate(scenario):
        kill_the_learner(scenario, monkeypatch)
        for number in range(60):
            scenario.world.spawn(lambda name=str(number): block(scenario.world, open_s, name))
            scenario.world.sleep(0.5)

    assert 10 < Steady(2, operate).run().pause_s < 12 + 2 * open_s


@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 500), marks=pytest.mark.exhaustive)]
)
def test_exactly_once_holds_among_another_programs_transactions(seeds, caplog):
    caplog.set_level("CRITICAL", "stream_logreg")  # each logged error would keep a model
    for seed in seeds:
        Blocked(seed).run()

"""How long learning stops, in simulated seconds, when a command meets a death."""

import itertools
from contextlib import suppress
from dataclasses import replace

import pytest

from stream_logreg.admin.change import change
from stream_logreg.config.model import ModelSettings
from stream_logreg.config.process import RunSettings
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
        entries = map(decode_entry, self.world.kafka.committed(ADDRESS.state.topic))
        times = [e.time_ms for e in entries if isinstance(e, Commit) and e.kind is Kind.LEARN]
        self.pause_s = max(after - before for before, after in itertools.pairwise(times)) / 1000


def die(*_):
    raise Killed


@pytest.mark.parametrize(("commands", "longest_s"), [(1, 6), (6, 5)])
def test_commands_do_not_keep_a_dead_learners_place_for_it(commands, longest_s, monkeypatch):
    def operate(scenario):
        with monkeypatch.context() as patch:
            patch.setattr(Learner, "turn", die)
            scenario.world.sleep(1)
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

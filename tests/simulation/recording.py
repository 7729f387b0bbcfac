"""Recorded events, of which some come twice, and a `forget`, among the usual faults."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest

from stream_logreg.admin.audit import audit
from stream_logreg.admin.forget import forget
from stream_logreg.config.model import EventSettings, JoinSettings, ModelSettings
from stream_logreg.errors import UnavailableError
from stream_logreg.events.notes import SERVED_HEADER, Served
from stream_logreg.events.predictions import encode_json
from stream_logreg.kafka.protocol import Partition
from stream_logreg.log.reader import StateLog
from stream_logreg.model.ieee import sigmoid
from tests.admin.test_forget import SECRET, bodies_of
from tests.simulation.scenario import ADDRESS, Scenario
from tests.simulation.world import Killed

EVENTS, WINDOW_S, LAST_SECRET = 60, 8, 20
SECRET_IDS = range(0, LAST_SECRET + 1, 4)


class Recording(Scenario):
    def __init__(self, seed):
        super().__init__(seed)
        self.job = replace(self.job, address=replace(ADDRESS, outcomes_topic="out"), carry=("c",))

    def choose(self):
        late = JoinSettings(timedelta(seconds=WINDOW_S), "negative")
        join = self.world.random.choice([JoinSettings(), late])
        return 1, ModelSettings(EventSettings(entity=("c",)), join=join)

    def send(self, number, logit):
        value = SECRET if number in SECRET_IDS else f"v{number % 5}"
        event = {"id": number, "time": 1000 + number, "features": {"c": value}, "label": number % 2}
        served = encode_json(Served("events", "default", "logistic", number, 0, number, [logit]))
        self.world.kafka.append(
            "events", [(0, None, encode_json(event), [(SERVED_HEADER, served)])]
        )

    def feed(self):
        world, operator = self.world, self.world.spawn(self.operate)
        for number in range(EVENTS):
            world.sleep(world.random.uniform(0, 0.2))
            self.send(number, number / 100)
            if world.random.random() < 0.3:
                self.send(world.random.randint(0, number), -1.0)
            if number == LAST_SECRET:
                self.last_secret = len(world.kafka.committed("events"))
        world.fault_rate = 0
        while not operator.dead:
            world.sleep(0.2)

    def operate(self):
        """Once the value's events are read. A command that fails is given again."""
        world, events = self.world, Partition("events", 0)
        while world.kafka.connect().group_offsets("events", [events]).get(events, 0) < getattr(
            self, "last_secret", EVENTS * 2
        ):
            world.sleep(0.1)
        while True:
            with suppress(Killed, UnavailableError):
                return forget(StateLog(world.connect(), ADDRESS, world), "c", SECRET, True)

    def check(self):
        kafka = self.world.kafka
        predictions, outcomes = (
            [json.loads(each.value) for each in kafka.committed(topic)]
            for topic in (ADDRESS.predictions, "out")
        )
        assert [each["id"] for each in predictions] == list(range(EVENTS))
        ids = [each["id"] for each in outcomes]
        assert len(set(ids)) == len(ids)
        # A window closes once two later events have passed its end, unless it was forgotten first.
        waited = WINDOW_S + 2
        still_waiting = range(EVENTS - waited, EVENTS)
        forgotten = (each for each in SECRET_IDS if each > LAST_SECRET - waited)
        excused = {*still_waiting, *forgotten} if self.settings.join.label_window else set()
        assert set(range(EVENTS)) - set(ids) <= excused
        for each in predictions + outcomes:
            assert each["probability"] == pytest.approx(sigmoid(each["id"] / 100))
            assert each["carried"]["c"] in (SECRET, f"v{each['id'] % 5}")
        log = StateLog(kafka.connect(), ADDRESS, self.world)
        retained = [
            r for r in kafka.committed(ADDRESS.state.topic) if r.offset >= log.start_offset()
        ]
        assert SECRET.encode() not in bodies_of(each.value for each in retained)
        assert audit(log, 0, lambda _: None).fault is None

"""Only clicks are reported, and some are never read, or are forgotten, or stand among wrong times.

The outcomes topic shows what each event was learned as, also by a model that was rolled back.
"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from stream_logreg.admin.audit import audit
from stream_logreg.admin.change import change
from stream_logreg.admin.interventions import reset, rollback, skip
from stream_logreg.config.model import JoinSettings, LearningSettings, ModelSettings
from stream_logreg.errors import UnavailableError
from stream_logreg.kafka.protocol import Partition
from stream_logreg.log.follower import read_live
from stream_logreg.log.inputs import offsets_in
from stream_logreg.log.reader import StateLog
from stream_logreg.log.retention import History
from tests.admin.support import request
from tests.simulation.scenario import Scenario
from tests.simulation.world import Killed

WINDOW_S, START_S = 30, 1_700_000_000
TROUBLED, EVENTS = 220, 330  # one a second; nothing happens to the last ones


class FalseNegativeError(AssertionError):
    pass


class Gaps(Scenario):
    instances = (1, 2)
    commands = ("rollback", "rewind", "reset", "skip", "drop_and_back", "shorter_and_back")
    faults = ("late_start", "events_ahead", "labels_ahead")

    def __init__(self, seed):
        self.seed, self.mishaps = seed, []
        super().__init__(seed)
        address = replace(self.job.address, outcomes_topic="outcomes")
        self.job = replace(self.job, address=address, history=History())

    def choose(self):
        self.fault = self.faults[self.seed % 3]
        self.label_partitions = self.world.random.randint(self.fault != "events_ahead", 2)
        topic = "labels" if self.label_partitions else None
        self.world.kafka.connect().create("labels", self.label_partitions or 1, 1, {})
        join = JoinSettings(timedelta(seconds=WINDOW_S), "negative", topic)
        return 1, ModelSettings(learning=LearningSettings(learning_rate=0.1), join=join)

    def schedule(self):
        """Each record as (when it reaches Kafka, partition, value). Even events are clicked."""
        random, topic = self.world.random, self.job.input_topics[-1]
        views = Partition("events", 0)
        records = [(n, views, {"id": n, "time": n, "features": {"x": 1}}) for n in range(EVENTS)]
        for number in range(0, EVENTS, 2):
            at = number + random.randint(1, WINDOW_S // 2 - 1)
            place = Partition(topic, number // 2 % (self.label_partitions or 1))
            records.append((at, place, {"id": number, "time": at, "label": 1}))

        fault, at, first = self.fault, random.randrange(2 * WINDOW_S, 130), Partition(topic, 0)
        self.mishaps.append(fault)
        if fault == "late_start":
            return [each for each in records if each[1] != first or each[0] >= 100]
        if fault == "events_ahead":
            wrong = {"time": at + random.choice([2, 1000]) * WINDOW_S, "features": {}}
            return records + [(at + 0.5, views, wrong)] * random.randint(2, WINDOW_S // 2)
        # Two labels run ahead, and then their partition stalls.
        wrong = {"id": "nobody", "time": at + random.choice([60, 10**8]), "label": 1}
        return [(at - 0.5, first, wrong)] * 2 + [
            (at + 80 if place == first and at <= sent < at + 80 else sent, place, value)
            for sent, place, value in records
        ]

    def feed(self):
        world, now = self.world, 0
        operator = world.spawn(self.operate)
        for sent, (topic, number), value in sorted(self.schedule(), key=lambda each: each[0]):
            if sent >= now + 10:
                world.sleep(0.4)
                now = sent
            while sent >= TROUBLED and not operator.dead:
                world.sleep(0.2)
            value = value | {"time": START_S + value["time"]}
            world.kafka.append(topic, [(number, None, json.dumps(value).encode(), None)])

    def operate(self):
        """The first command may fail at any call, and the second meets no fault of its own."""
        world = self.world
        plan = [(world.random.choice(self.commands), world.connect)]
        for command, connect in [
            *plan,
            (self.commands[(self.seed + self.seed // 6) % 6], world.kafka.connect),
        ]:
            world.sleep(world.random.uniform(1, 3))
            log = StateLog(connect(), self.job.address, world)
            with suppress(Killed, UnavailableError):
                while not log.head():
                    world.sleep(0.2)
                getattr(self, command)(log)
                self.mishaps.append(command)

    def rollback(self, log, rewind=False):
        past = read_live(log).snapshot
        self.world.sleep(self.world.random.uniform(0.3, 1.5))
        rollback(log, past, rewind)

    def rewind(self, log):
        self.rollback(log, rewind=True)

    def reset(self, log):
        reset(log, None, self.job.first_model())

    def skip(self, log):
        """Past all the labels that one partition has for the learner."""
        partition = Partition(self.job.input_topics[-1], 0)
        end = log.cluster.end_offsets([partition])[partition]
        if end > offsets_in(log.require_head().inputs)[partition] + 1:
            skip(log, {partition: end - 1})

    def drop_and_back(self, log):
        self.there_and_back(log, request(missing_label="drop"), request(missing_label="negative"))

    def shorter_and_back(self, log):
        """Every click is in time for the shorter window too."""
        there, back = (request(label_window=f"{each}s") for each in (WINDOW_S * 2 // 3, WINDOW_S))
        self.there_and_back(log, there, back)

    def there_and_back(self, log, there, back):
        try:
            change(log, there)
            self.world.sleep(self.world.random.uniform(0.3, 1.5))
        finally:
            while True:
                with suppress(UnavailableError):
                    change(log._replace(cluster=self.world.kafka.connect()), back)
                    break

    def check(self):
        kafka = self.world.kafka
        log = StateLog(kafka.connect(), self.job.address, self.world)
        assert audit(log, 0, lambda _: None).fault is None
        outcomes = [json.loads(record.value) for record in kafka.committed("outcomes")]
        if wrong := [each["id"] for each in outcomes if each["label"] != (each["id"] % 2 == 0)]:
            raise FalseNegativeError(f"the clicks of {wrong} were lost, after {self.mishaps}")
        calm = set(range(TROUBLED + WINDOW_S // 2, EVENTS - 2 * WINDOW_S))
        assert calm <= {each["id"] for each in outcomes}, f"it stopped after {self.mishaps}"

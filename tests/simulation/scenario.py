"""One seeded run of the real service loop, and what must be true at its end."""

import json
import threading
from contextlib import suppress
from datetime import timedelta

from stream_logreg.admin.audit import audit
from stream_logreg.config.model import EventSettings, JoinSettings, LearningSettings, ModelSettings
from stream_logreg.config.process import RunSettings
from stream_logreg.errors import UnavailableError
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.records import Records
from stream_logreg.kafka.stream import partitions_of
from stream_logreg.log.address import Address
from stream_logreg.log.follower import read_live
from stream_logreg.log.reader import StateLog
from stream_logreg.log.retention import History
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.job import Job
from stream_logreg.service.lifecycle import Service
from stream_logreg.service.monitor import Monitor
from stream_logreg.store.format import Snapshot, state_digest
from tests.simulation.world import Killed, World

ADDRESS = Address("events")


class Scenario:
    instances, stop_rate = (1, 2, 2, 3), 0.05

    def __init__(self, seed):
        self.world = world = World(seed)
        choose = world.random.choice
        self.partitions, self.settings = self.choose()
        self.job = Job(
            ADDRESS,
            "events",
            self.settings,
            first_model=lambda: Snapshot(Pipeline(self.settings)),
            run=RunSettings(takeover_after=timedelta(seconds=1)),
            history=History(size_bytes=choose([1, 30_000, 10**9])),
        )
        self.stops, self.monitors = [], []
        self.over = False
        world.kafka.connect().create("events", self.partitions, 1, {})

    def choose(self):
        """The number of partitions, and the model's settings."""
        choose, join = self.world.random.choice, JoinSettings()
        partitions = choose([1, 1, 3])
        if partitions == 1 and choose([False, True]):
            join = JoinSettings(timedelta(seconds=8), choose(["drop", "negative"]), max_pending=6)
        learning = choose([LearningSettings(), LearningSettings(learning_rate=0.1, batch_size=3)])
        return partitions, ModelSettings(EventSettings(entity=choose([(), ("c",)])), learning, join)

    def run(self):
        world = self.world
        world.fault_rate = world.random.choice([0.01, 0.03, 0.08])
        for _ in range(world.random.choice(self.instances)):
            world.spawn(self.supervise)
        world.spawn(self.direct)
        world.run()
        # The checks read through the same code, and need a process to wait in.
        world.spawn(self.check)
        world.run()
        return self

    def supervise(self):
        world = self.world
        while not self.over:
            self.stops.append(stop := threading.Event())
            self.monitors.append(monitor := Monitor("events", self.settings, 0.5, world))
            # An instance exits if the broker fails its very first calls.
            with suppress(Killed, UnavailableError):
                Service(self.job, world.connect, monitor, world, stop).run()
            world.sleep(world.random.uniform(0, 0.5))

    def feed(self):
        world, number = self.world, 0
        for _ in range(25):
            world.sleep(world.random.uniform(0, 0.8))
            for _ in range(world.random.randint(1, 5)):
                number += 1
                message = world.random.randrange(self.partitions), None, self.event(number), None
                world.kafka.append("events", [message])
            if world.random.random() < self.stop_rate:
                self.stops[-1].set()

    def direct(self):
        self.feed()
        world, cluster = self.world, self.world.kafka.connect()
        world.fault_rate = 0
        inputs = partitions_of(cluster.describe(self.job.input_topics))
        while cluster.group_offsets("events", inputs) != cluster.end_offsets(inputs):
            world.sleep(0.2)
        self.over = True
        for stop in self.stops:
            stop.set()

    def event(self, number):
        random = self.world.random
        if random.random() < 0.1:
            return b"not JSON"
        event = {"id": number, "time": 1000 + number, "label": random.choice([0, 1, None])}
        if self.settings.join.label_window and random.random() < 0.4:
            event |= {"id": number - random.randint(-2, 10), "label": 1}
        else:
            event["features"] = {"x": random.gauss(0, 1), "c": f"v{random.randrange(12)}"}
        return json.dumps(event).encode()

    def check(self):
        kafka = self.world.kafka
        records = kafka.committed("events")
        published = [record.value for record in kafka.committed(ADDRESS.predictions)]
        if self.partitions > 1:
            # The order is the service's to choose, but it must have kept to one.
            order = [(each["partition"], each["offset"]) for each in map(json.loads, published)]
            assert len(set(order)) == len(order), "an event was predicted twice"
            rank = {place: index for index, place in enumerate(order)}
            records.sort(key=lambda record: rank.get((record.partition, record.offset), -1))

        unbroken = Pipeline(self.settings)
        unbroken.partitions = [("events", 0)]
        result = unbroken.step(Records.of(records))
        assert published == [encode_json(each) for each in result.predictions(0.5)]
        dead = [dict(record.headers) for record in kafka.committed(ADDRESS.dead_letters)]
        assert sorted(
            (int(h["source_partition"]), int(h["source_offset"])) for h in dead
        ) == sorted((each.record.partition, each.record.offset) for each in result.rejections)
        log = StateLog(kafka.connect(), ADDRESS, self.world)
        assert audit(log, 0, lambda _: None).fault is None
        assert state_digest(read_live(log).pipeline) == state_digest(unbroken)

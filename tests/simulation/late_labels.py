"""A join over several partitions that stall and carry wrong times, under an operator's commands.

Every event has a name of its own, so the model shows what each was learned as.
"""

import json
from contextlib import suppress
from datetime import timedelta

from stream_logreg.admin.audit import audit
from stream_logreg.admin.interventions import reset, rollback, skip
from stream_logreg.config.model import JoinSettings, LearningSettings, ModelSettings
from stream_logreg.errors import UnavailableError
from stream_logreg.kafka.protocol import Partition
from stream_logreg.log.follower import read_live
from stream_logreg.log.inputs import offsets_in
from stream_logreg.log.reader import StateLog
from tests.simulation.scenario import ADDRESS, Scenario
from tests.simulation.world import Killed

WINDOW_S, START_S, WRONG_S = 20, 1_700_000_000, 2_100_000_000
EVENTS, PARTITIONS = 120, 3


class LateLabels(Scenario):
    def __init__(self, seed):
        self.clicked, self.commands, self.resets_tried = set(), [], 0
        super().__init__(seed)

    def choose(self):
        labels_topic = self.world.random.choice([None, "labels"])
        self.world.kafka.connect().create("labels", PARTITIONS, 1, {})
        join = JoinSettings(timedelta(seconds=WINDOW_S), "negative", labels_topic)
        return PARTITIONS, ModelSettings(learning=LearningSettings(learning_rate=0.1), join=join)

    def schedule(self):
        """Each record as (when it reaches Kafka, its own time, partition, value)."""
        random, topics = self.world.random, self.job.input_topics
        partitions = [Partition(topic, n) for topic in topics for n in range(PARTITIONS)]
        records = []
        for number in range(EVENTS):
            home, event = (
                random.randrange(PARTITIONS),
                {"id": number, "features": {"e": f"{number}."}},
            )
            records.append((number, Partition("events", home), event))
            if random.random() < 0.4:
                self.clicked.add(number)
                place = Partition(topics[-1], random.choice([home, random.randrange(PARTITIONS)]))
                records.append(
                    (number + random.randint(0, WINDOW_S), place, {"id": number, "label": 1})
                )
        # The stream goes on everywhere, so that every window closes.
        for at in range(EVENTS + 60, EVENTS + 160, 5):
            records += [(at, each, self.filler(each)) for each in partitions]
        for _ in range(2):
            at, place = random.randrange(30, EVENTS), random.choice(partitions)
            records += [(at, place, self.filler(place) | {"time": WRONG_S})] * random.randint(1, 4)

        stalled, start = random.choice(partitions), random.choice([0, random.randrange(EVENTS)])
        end = start + random.randint(WINDOW_S, 4 * WINDOW_S)
        for at, place, value in records:
            sent = end if place == stalled and start <= at < end else at
            yield sent, at, place, {"time": START_S + at} | value

    def filler(self, partition):
        return {"id": "nobody", "label": 0} if partition.topic == "labels" else {"features": {}}

    def feed(self):
        world, now = self.world, 0
        operator = world.spawn(self.operate)
        for sent, _, (topic, number), value in sorted(self.schedule(), key=lambda each: each[:2]):
            world.sleep(min(sent - now, 5) * 0.07)
            now = sent
            world.kafka.append(topic, [(number, None, json.dumps(value).encode(), None)])
        while not operator.dead:
            world.sleep(0.2)

    def operate(self):
        """Commands that must lose nothing, whether or not they are cut short."""
        world = self.world
        for _ in range(3):
            world.sleep(world.random.uniform(1, 3))
            log = StateLog(world.connect(), ADDRESS, world)
            command = world.random.choice(["rollback", "reset", "skip"])
            with suppress(Killed, UnavailableError):
                if log.head():
                    getattr(self, command)(log)
                    self.commands.append(command)

    def rollback(self, log):
        """What follows is read again, and so is learned once in the end."""
        past = read_live(log).snapshot
        self.world.sleep(self.world.random.uniform(0, 2))
        rollback(log, past, rewind=True)

    def reset(self, log):
        """The weights go, and with them what was learned before."""
        self.resets_tried += 1
        reset(log, None, self.job.first_model())

    def skip(self, log):
        """Past a record that only moves the clock, if one is next in some partition."""
        past = {}
        for partition, offset in offsets_in(log.require_head().inputs).items():
            unread = self.world.kafka.log(partition).visible(offset, offset + 1)
            if unread and json.loads(unread[0].value)["time"] == WRONG_S:
                past[partition] = offset
        skip(log, past)

    def check(self):
        log = StateLog(self.world.kafka.connect(), ADDRESS, self.world)
        assert audit(log, 0, lambda _: None).fault is None
        pipeline = read_live(log).pipeline
        names, weights = pipeline.model.vocabulary.names(), pipeline.model.served().weights
        learned = {int(n.value[:-1]): w > 0 for n, [w] in zip(names, weights, strict=True)}
        assert learned == {number: number in self.clicked for number in learned}, "a label was lost"
        assert pipeline.pending == 0
        # Only a reset, which may have happened though it seemed to fail, leaves events out.
        if not self.resets_tried:
            assert len(learned) == pipeline.model.step == EVENTS

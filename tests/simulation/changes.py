"""Changes, challengers, a promotion and a rollback, while instances and the commands crash."""

import itertools
import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from stream_logreg import changes
from stream_logreg.admin.audit import audit
from stream_logreg.admin.change import change, promote, with_challengers
from stream_logreg.admin.inheritance import inherit
from stream_logreg.admin.interventions import rollback
from stream_logreg.config.model import EventSettings, JoinSettings, ModelSettings
from stream_logreg.config.process import RunSettings
from stream_logreg.errors import UnavailableError
from stream_logreg.events.batch import AFTER, SHARE
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.records import Records
from stream_logreg.join.delays import AGES
from stream_logreg.join.pool import AGELESS
from stream_logreg.log.entries import Commit, Kind, decode_entry
from stream_logreg.log.follower import read_live
from stream_logreg.log.past import Point, state_at
from stream_logreg.log.reader import StateLog
from stream_logreg.log.retention import History
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot, decode_snapshot, encode_snapshot, state_digest
from tests.admin.support import request
from tests.simulation.scenario import ADDRESS, Scenario
from tests.simulation.world import Faulty, Killed


class Saboteur:
    """Stands for the world in one command's calls, and fails one of them, before or after it."""

    def __init__(self, scenario, call, fault):
        self._scenario, self._call, self._fault = scenario, call, fault
        self._calls = itertools.count()

    def __getattr__(self, name):
        return getattr(self._scenario.world, name)

    def disturb(self, call, moment):
        if next(self._calls) == self._call:
            self._scenario.struck += 1
            raise self._fault


class Changes(Scenario):
    """With a `planted` fault, that is the only one."""

    setting = request(l2=0.01, cross="c:x")
    challengers = request(candidate=["blind:ignore=c", "plain:no-derive,optimizer=ftrl,entity=c"])

    def __init__(self, seed, planted=None):
        super().__init__(seed)
        self.planted, self.struck, self.seen = planted, 0, Counter()
        self.job = replace(self.job, history=History())  # the check reads the whole log

    def choose(self):
        late = JoinSettings(timedelta(seconds=8), "negative")
        choose = self.world.random.choice
        events = EventSettings(entity=choose([(), ("c",)]))
        return 1, ModelSettings(events, join=choose([JoinSettings(), late]))

    def feed(self):
        if self.planted:
            self.world.fault_rate = 0
        operator = self.world.spawn(self.operate)
        super().feed()
        self.world.fault_rate = 0
        while not operator.dead:
            self.world.sleep(0.2)

    def live(self):
        log = StateLog(self.world.kafka.connect(), ADDRESS, self.world)
        while True:
            with suppress(UnavailableError):
                if log.head():
                    return read_live(log)
            self.world.sleep(0.2)

    def operate(self):
        """After a command that failed, the operator looks whether it happened."""
        world = self.world
        world.sleep(1.5)
        past = self.live()
        self.past_commit = past.head.number
        commands = [
            lambda log: change(log, self.setting),
            lambda log: change(log, self.challengers),
            lambda log: promote(log, "blind"),
            lambda log: rollback(log, past.snapshot, rewind=False),
        ]
        for done, command in enumerate(commands):
            world.sleep(world.random.uniform(0.2, 1))
            disturber = Saboteur(self, *self.planted) if self.planted else world
            while len(self.live().pipeline.changes) == done:
                with suppress(Killed, UnavailableError):
                    cluster = Faulty(disturber, world.kafka.connect())
                    command(StateLog(cluster, ADDRESS, world))

    def check(self):
        """The unbroken run makes each change where the log says that it was made."""
        kafka = self.world.kafka
        entries = map(decode_entry, kafka.committed(ADDRESS.state.topic))
        commits = [each for each in entries if isinstance(each, Commit)]
        _, *before = [each.number - 1 for each in commits if each.kind is Kind.REPLACE]
        saved = []

        def remember(live):
            saved.append(encode_snapshot(Snapshot(live)))
            return live

        steps = [
            remember,
            lambda live: changes.with_settings(live, self.setting.settings).pipeline,
            lambda live: with_challengers(live, self.challengers.challengers, 0).pipeline,
            lambda live: changes.promoted(live, "blind", 0).pipeline,
            lambda live: inherit(decode_snapshot(saved[0], "").pipeline, live, True).pipeline,
        ]
        log, records = StateLog(kafka.connect(), ADDRESS, self.world), kafka.committed("events")
        unbroken, expected, start = Pipeline(self.settings), [], 0
        for number, step in zip([self.past_commit, *before], steps, strict=True):
            then = state_at(log, Point("number", number))
            end = then.head.inputs["events"].offsets[0]
            expected += self.predict(unbroken, records[start:end])
            if then.pipeline.join and then.pipeline.join.state.watch[0].observed:
                close_as_many(unbroken, then.pipeline, records[end])
            assert state_digest(then.pipeline) == state_digest(unbroken)
            assert standings(then.pipeline) == standings(unbroken)
            unbroken, start = step(unbroken), end
        expected += self.predict(unbroken, records[start:])
        published = [record.value for record in kafka.committed(ADDRESS.predictions)]
        assert published == list(map(encode_json, expected))
        assert state_digest(read_live(log).pipeline) == state_digest(unbroken)
        assert audit(log, 0, lambda _: None).fault is None

    def predict(self, pipeline, records):
        if not records:
            return []
        pipeline.partitions = [("events", 0)]
        result = pipeline.step(Records.of(records))
        shares = result.batch.shares[result.batch.kinds == SHARE, 0, AFTER]
        self.seen += result.joined.counts
        self.seen += Counter({"share": (shares > 0).sum(), "taken back": (shares == 0).sum()})
        return result.predictions(0.5)


class EarlyChanges(Changes):
    """Models that learn early and models that wait change places, while the join is full."""

    setting = request(label_window="20s", max_pending=9)
    challengers = request(candidate=["blind:no-learn-early", "plain:learning-rate=0.1,learn-early"])

    def choose(self):
        join = JoinSettings(timedelta(seconds=16), "negative", max_pending=7)
        return 1, ModelSettings(
            EventSettings(entity=self.world.random.choice([(), ("c",)])), join=join
        )

    def event(self, number):
        random, event = self.world.random, {"id": number, "time": 1000 + number}
        if number % 2:
            event["features"] = {"x": random.gauss(0, 1), "c": f"v{random.randrange(4)}"}
        else:
            event |= {"id": number - random.choice([1, 1, 3, 9]), "label": 1}
            event |= {"weight": random.choice([None, None, None, 0, 2])}
        return json.dumps(event).encode()


class CalmChanges(Changes):
    """Three instances, which start at once, and no fault but their race."""

    instances, stop_rate = (3,), 0

    def __init__(self, seed):
        super().__init__(seed)
        self.job = replace(self.job, run=RunSettings())

    def supervise(self):
        self.world.fault_rate = 0
        super().supervise()

    def choose(self):
        return 1, ModelSettings()

    def live(self):
        self.world.sleep(5)  # an idle learner finds itself fenced only at its next heartbeat
        return super().live()

    def direct(self):
        self.world.spawn(self.feed)
        self.world.sleep(90)
        self.over = True
        for stop in self.stops:
            stop.set()


def close_as_many(unbroken, live, record):
    """A step may end among what one record makes due, and a change may come there."""

    def entries(pipeline):
        _, *tables = pipeline.join.save()
        ages = tables[0].age
        return sum(map(len, tables)) + int((AGES - ages[ages != AGELESS]).sum())

    unbroken.apply(unbroken.join.notices([("events", 0)]))
    events = unbroken.parser.parse(Records.of([record])).events
    unbroken.repeat(events, entries(unbroken) - entries(live), {})


def standings(pipeline):
    return {name: each.standing(pipeline.model) for name, each in pipeline.challengers.items()}

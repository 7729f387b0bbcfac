"""Streams in which only clicks are reported, and what a pipeline learns of them."""

import random
from collections import Counter

from stream_logreg.events.batch import SHARE
from stream_logreg.events.records import Record, Records
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import state_digest
from tests.store.test_files import follow, restored
from tests.support import encoded, settings

START = 1_700_000_000
WINDOW = 600
CLICKS = {"label_window": f"{WINDOW}s", "missing_label": "negative"}


def views_and_clicks(count, rate=0.2, delay=(1, 500), seed=0, seconds=1):
    """In order of time. A view's id is its number."""
    rng = random.Random(seed)
    views = [{"id": n, "time": START + n * seconds, "features": {"ad": "a"}} for n in range(count)]
    clicked = [view for view in views if rng.random() < rate]
    clicks = [{"id": v["id"], "time": v["time"] + rng.randint(*delay), "label": 1} for v in clicked]
    return in_order(views + clicks)


def with_ads(count, rate_of, delay_of, seed=0):
    """Views of eight ads. A view's rate is by its ad and number, and a click's delay by its ad."""
    rng, stream = random.Random(seed), []
    for number in range(count):
        ad, time = rng.randrange(8), START + number
        stream.append({"id": number, "time": time, "features": {"ad": f"a{ad}"}})
        if rng.random() < rate_of(ad, number):
            stream.append({"id": number, "time": time + delay_of(ad, rng), "label": 1})
    return in_order(stream)


def in_order(stream):
    return sorted(stream, key=lambda each: each["time"])


def between(stream, start, end=10**9):
    return [each for each in stream if start <= each["time"] - START < end]


def is_label(each):
    return "features" not in each


def clicked_in(stream):
    return {each["id"] for each in stream if is_label(each)}


class Learning:
    """A pipeline and what it has learned. With `partitions`, labels have a topic of so many."""

    def __init__(self, partitions=0, **given):
        self.partitions = partitions
        given |= {"labels_topic": "labels"} if partitions else {}
        self.pipeline = Pipeline(settings(**CLICKS | given))
        self.learned, self.counts, self.probabilities = {}, Counter(), []
        self.outcomes, self.shares = [], 0

    def records(self, stream):
        def place(each):
            if self.partitions and is_label(each):
                return "labels", each.get("partition", each["id"]) % self.partitions
            return "events", 0

        return Records.of([Record(*place(each), 0, None, None, encoded(each)) for each in stream])

    def read(self, stream, batch=None):
        """With a `batch`, it restarts after each, and a follower must agree."""
        rest = self.records(stream)
        self.pipeline.partitions = [("events", 0), *(("labels", n) for n in range(self.partitions))]
        follower = restored(self.pipeline) if batch else None
        while rest:
            result = self.pipeline.step(rest[:batch], max_work=20_000 if batch else 1e18)
            self._note(result)
            rest = rest[len(result.records) :]
            if follower:
                follow(follower, self.pipeline, result)
                self.pipeline = restored(self.pipeline)
        return self

    def finish(self):
        self._note(self.pipeline.finish())
        return self

    def _note(self, result):
        outcomes = result.outcomes()
        self.outcomes += outcomes
        self.learned |= {each.id: each.label for each in outcomes}
        self.shares += int((result.batch.kinds == SHARE).sum())
        self.probabilities += [each.probability for each in result.predictions(0.5)]
        self.counts += result.joined.counts

    def rates(self):
        """What it now predicts for each of the eight ads."""
        texts = [encoded({"features": {"ad": f"a{ad}"}}) for ad in range(8)]
        result = self.pipeline.score(self.pipeline.parser.parse_to_score(texts))
        return [each.probability for each in result.predictions(0.5)]

    def assert_right(self, stream, at_least):
        """Each was learned as what it truly was, and these were among them."""
        clicked = clicked_in(stream)
        assert self.learned == {name: int(name in clicked) for name in self.learned}
        assert set(at_least) <= self.learned.keys()

    def assert_same(self, other):
        assert (self.learned, self.probabilities) == (other.learned, other.probabilities)
        assert state_digest(self.pipeline) == state_digest(other.pipeline)

"""What is exported of each field, from the model and a sample of the events that are scored."""

import math
import random

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_logreg.clock import Clock
from stream_logreg.metrics.catalogue import PREFIX
from stream_logreg.metrics.inputs import MAX_WATCHED_FIELDS, MIN_LEARNED, SAMPLES_PER_S
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.monitor import Monitor
from stream_logreg.store.format import Snapshot, decode_snapshot, encode_snapshot
from tests.support import learn, records, settings, stream

ODD_NAME = 'a "b"\\\n{{ c }}, é}'


class Watch(Clock):
    now_s = 0.0

    def __init__(self, pipeline):
        """With a copy of the model, as after a restart."""
        self.pipeline = decode_snapshot(encode_snapshot(Snapshot(pipeline)), "").pipeline
        self.monitor = Monitor("m", pipeline.settings, 0.5, self)
        self.monitor.show_model(self.pipeline)

    def monotonic_s(self):
        return self.now_s

    def read(self, events, seconds=60):
        self.now_s += seconds
        self.monitor.count(self.pipeline, self.pipeline.step(records(events)))
        return self

    def __getitem__(self, name):
        """By field. What is below counts as negative in a sum."""
        text, found = generate_latest(self.monitor.readings.registry).decode(), {}
        for family in text_string_to_metric_families(text):
            for _, labels, value, *_ in (s for s in family.samples if s.name == PREFIX + name):
                assert value >= 0, "Prometheus would take a fall for a restart"
                sign = -1 if name.endswith("sum") and labels.get("side") == "below" else 1
                found[labels.get("field")] = found.get(labels.get("field"), 0) + sign * value
        return found

    def means(self, name):
        counts = self[f"field_{name}_count"]
        return {f: total / counts[f] for f, total in self[f"field_{name}_sum"].items() if counts[f]}


def payments(count, first=0, labelled=True, **broken):
    rng, events = random.Random(first), stream(count, seed=first, first=first)
    for number, event in enumerate(events, first):
        features = event["features"] | {
            "amount": round(rng.lognormvariate(3, 1.5), 2),
            "row": number,
            "holiday": number % 50 == 0,
            "days": -9999 if number % 3 else rng.randrange(1, 30),
            "note": f"words of note {number % 5}" if number % 2 else "",
            ODD_NAME: ["a", "b"],
        }
        event["features"] = features | {name: how(features[name]) for name, how in broken.items()}
        event["label"] = event["label"] if labelled else None
    return events


@pytest.fixture(scope="module")
def trained():
    return learn(payments(2000))[0]


def test_sound_input_is_as_the_model_learned_it(trained):
    watch = Watch(trained).read(payments(500, first=10**6, labelled=False))
    learned = watch["field_learned_presence"]
    assert learned == dict.fromkeys(learned, 1) | {"note": pytest.approx(0.5, abs=0.1)}
    assert learned.keys() == payments(1)[0]["features"].keys() - {ODD_NAME} | {repr(ODD_NAME)}
    assert watch.means("presence") == pytest.approx(learned, abs=0.1)
    # A row number and a flag have no level, and a stand-in is no value.
    numbers = dict.fromkeys(["x", "y", "amount", "days"], 0)
    assert watch.means("level") == pytest.approx(numbers, abs=0.4)
    assert watch.means("log2_size") == pytest.approx(numbers, abs=0.4)
    assert watch["base_rate"] == {None: sum(each["label"] for each in payments(2000)) / 2000}


@pytest.mark.parametrize("given", [{}, {"derive": False}, {"optimizer": "ftrl", "scale": False}])
def test_a_broken_field_shows_with_no_label_and_the_reference_stays(given):
    watch = Watch(learn(payments(1000), **given)[0])
    before = watch["field_learned_presence"]
    broken = {"colour": lambda _: None, "x": lambda _: None, "amount": lambda old: 100 * old}
    for first in (2000, 3000):
        watch.read(payments(200, first, labelled=False, **broken), seconds=10**6)
    assert watch["field_learned_presence"] == before
    assert [watch.means("presence")[field] for field in ("colour", "x", "y")] == [0, 0, 1]
    assert (watch.means("level").get("amount", 0) > 6) == given.get("scale", True)
    if not given:
        assert 2 ** watch.means("log2_size")["amount"] == pytest.approx(100, rel=0.25)


def test_blanks_text_and_zeros_are_absent_where_the_model_learned_none():
    def events(first, count, **broken):
        rng, events = random.Random(first), payments(count, first, labelled=not broken)
        for each in events:
            own = {"debit": -rng.lognormvariate(3, 1), "hour": rng.randrange(1, 24)}
            each["features"] |= own | {"rain": max(0, rng.gauss(0, 1)), "code": rng.choice("1ab")}
            each["features"] |= {name: how(each["features"][name]) for name, how in broken.items()}
        return events

    gone = {"colour": lambda _: " ", "amount": "USD {}".format, "x": lambda _: 0}
    gone[ODD_NAME] = lambda _: [""]
    there = dict.fromkeys(["hour", "rain", "holiday"], lambda _: 0)
    there |= {"code": lambda _: "a", "y": " {} ".format, "debit": lambda old: old / 100}
    watch = Watch(learn(events(0, 700))[0]).read(events(700, 200, **gone, **there))
    found, expected = watch.means("presence"), dict.fromkeys(gone, 0) | dict.fromkeys(there, 1)
    expected[repr(ODD_NAME)] = expected.pop(ODD_NAME)
    assert {field: found[field] for field in expected} == expected
    assert 2 ** watch.means("log2_size")["debit"] == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("derive", [True, False])
def test_only_the_events_own_fields_are_watched(derive):
    events = [
        {"features": {"a\x1fb": n % 7, "c": "u", "d": "v"}, "label": n % 2} for n in range(500)
    ]
    watch = Watch(learn(events, derive=derive, cross="c:d")[0])
    assert watch["field_influence"].keys() == {repr("a\x1fb"), "c", "d"}


def test_cents_still_show_while_labels_come(trained):
    watch = Watch(trained)
    for first in (2000, 2100, 2200):
        watch.read(payments(100, first, amount=lambda old: 100 * old))
    assert 2 ** watch.means("log2_size")["amount"] > 50


def test_quotes_and_one_outlier_move_no_level(trained):
    events = payments(300, labelled=False, y=str)
    events[0]["features"]["y"], events[1]["features"]["y"] = 1e19, "inf"
    watch = Watch(trained).read(events)
    assert watch["field_level_count"]["y"] == 299
    assert watch.means("level")["y"] == pytest.approx(0, abs=0.3)


def test_an_event_that_has_waited_for_its_label_is_not_sampled_again():
    watch = Watch(learn([each | {"time": 1} for each in stream(600)], label_window="30d")[0])
    watch.read([{"id": f"w{n}", "time": 2, "features": {"x": 1}} for n in range(20)])
    watch.read([{"id": f"w{n}", "time": 3, "label": 1} for n in range(20)])
    assert watch.pipeline.model.step == 620
    assert watch["field_presence_count"] == dict.fromkeys(["x", "y", "colour", "time"], 20)


def test_the_sample_is_bounded_by_time_and_by_size(trained):
    watch, events = Watch(trained), payments(400, labelled=False)
    for _ in range(4):
        watch.read(events, seconds=0.5)
    assert watch["field_presence_count"]["x"] == 3 * SAMPLES_PER_S  # it starts with a second's
    watch.read(payments(100, labelled=False, note=lambda _: "word " * 2000), seconds=1)
    assert watch["field_presence_count"]["x"] <= 3.2 * SAMPLES_PER_S


def test_the_most_influential_fields_are_watched():
    rng, events = random.Random(0), stream(1000)
    for event in events:
        event["features"] |= {f"noise{n}": rng.random() for n in range(MAX_WATCHED_FIELDS)}
    influence = Watch(learn(events)[0])["field_influence"]
    assert len(influence) == MAX_WATCHED_FIELDS
    assert list(influence)[:3] == ["x", "y", "colour"]
    assert 0.9 < math.fsum(influence.values()) <= 1


def test_a_young_model_is_no_reference_and_another_model_is_one_at_once(trained):
    watch = Watch(Pipeline(settings())).read(stream(MIN_LEARNED - 1))
    assert watch["field_influence"] == watch["base_rate"] == {}
    assert watch.read(stream(1), seconds=0)["field_influence"].keys() == {"x", "y", "colour"}
    watch.monitor.show_model(trained)
    assert "amount" in watch["field_influence"]

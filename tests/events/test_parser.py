"""What a record means does not depend on the records around it."""

import json
import math
import random
import unicodedata

import pytest

from stream_logreg.events.flattener import flattener
from stream_logreg.events.flattener.answers import Answers
from stream_logreg.events.flattener.values import STABLE_BYTES
from stream_logreg.events.packed import NO_FEATURES, unpack
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import Records
from tests.events.mutations import BASKET, LATE, LISTS, NAMES, ON_TOPIC, mutants
from tests.support import features_of, meanings, records, settings


@pytest.mark.parametrize(
    "seeds", [range(1, 2), pytest.param(range(2, 30), marks=pytest.mark.exhaustive)], ids=str
)
@pytest.mark.parametrize("name", NAMES)
def test_a_record_means_the_same_in_any_batch(name, seeds, monkeypatch):
    monkeypatch.setattr(flattener, "_MAX_ANSWER_BYTES", 2000)
    for seed in seeds:
        (given, mutated), rng = mutants(name, seed, 120), random.Random(seed)
        chosen = settings(derive=rng.random() < 0.5, **given)
        alone = [meanings(Parser(chosen).parse(Records.of([each])))[0] for each in mutated]
        parser, rest, found = Parser(chosen), Records.of(mutated), []
        while len(rest):
            parsed = parser.parse(rest, rng.choice([math.inf, 3000, 0]))
            found, rest = found + meanings(parsed), rest[len(parsed.records) :]
        assert found == alone


@pytest.mark.parametrize("features", [{"map": {"int": [1, 2]}}, {"array": ["a"]}])
def test_wrapped_features_mean_the_same_beside_a_vector(features):
    events = [{"features": features, "label": 1}, {"features": [1], "label": 1}]
    alone, beside = (Parser(settings()).parse(records(events[:count])) for count in (1, 2))
    assert meanings(beside)[0] == meanings(alone)[0]


def test_each_view_is_what_its_own_parser_would_pack():
    given, mutated = mutants("lists", 0, 200)
    views = [settings(**given | own) for own in ({}, {"numeric": "city"}, {"derive": False})]
    events = Parser(views[0], views[1:]).parse(Records.of(mutated)).events
    for view, own in enumerate(views):
        alone = Parser(own).parse(Records.of(mutated)).events
        packed = dict(zip(alone.places, alone.features[:, 0], strict=True))
        expected = [packed.get(place) or NO_FEATURES for place in events.places]
        assert list(events.features[:, view]) == expected
    assert NO_FEATURES in events.features[:, 1]


def test_python_is_asked_once_about_a_path_and_not_about_usual_values(monkeypatch):
    asked, answer = [], Answers.answer
    monkeypatch.setattr(Answers, "answer", lambda *x: asked.append(x[1:]) or answer(*x))
    events = [
        LISTS | BASKET | {"amount": n / 7, "city": f"Città {n}", "zip": n} for n in range(900)
    ]
    parser = Parser(settings(categorical="zip", text="city", ignore="items.parts.x"))
    assert len(parser.parse(records(events)).events) == 900
    assert len(asked) == len(set(asked)) < 30


def test_text_that_the_walk_takes_for_canonical_is():
    characters = (chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    stable = {each for each in characters if STABLE_BYTES[each.encode()[0]]}
    assert {"é", "ж", "北"} < stable
    assert all(unicodedata.is_normalized("NFC", c) and not unicodedata.combining(c) for c in stable)
    # Nor does any of them join the character before it.
    parts = (unicodedata.decomposition(chr(code)).split() for code in range(0x110000))
    assert stable.isdisjoint(chr(int(p[1], 16)) for p in parts if len(p) == 2 and p[0][0] != "<")


@pytest.mark.parametrize("terms", [[0.1] * 10, [1e20, 0.1, -1e20, 1e-20], [1e16, 1, 1e-16]])
def test_a_sum_over_objects_is_rounded_once(terms):
    packed = features_of({"items": [{"x": each} for each in terms]}, derive=False)
    assert unpack(packed)["items.x"] == math.fsum(terms)


def test_a_null_at_a_dotted_key_does_not_hide_the_label_from_the_reader():
    event = {"outcome.y": None, "outcome": {"y": 1}, "x": 2}
    events = Parser(settings(label="outcome.y")).parse(records([event])).events
    assert (events.labels[0, 0], unpack(events.features[0, 0])) == (1, {"x": 2})


def test_labels_count_toward_the_bytes_of_a_batch():
    labels = records([json.dumps(LATE | {"remark": "x" * 4000}).encode()] * 1000, "labels")
    assert len(Parser(settings(**ON_TOPIC)).parse(labels, 10_000).records) == 3


@pytest.mark.parametrize("name", ["qty", "q" * 186])
def test_lists_inside_lists_keep_the_innermost_codes(name):
    orders = [{"items": [{name: 2}, {name: 5}]}, {"items": [{name: 1}]}]
    [packed] = flattener.Flattener(settings()).flatten_all([{"orders": orders}])
    of_orders, of_items, of_quantities = [2.0], [3.0, ["1", "2"]], [8.0, ["1", "2", "5"]]
    expected = [*of_orders, *of_items, *of_quantities]
    assert sorted(map(str, unpack(packed).values())) == sorted(map(str, expected))


@pytest.mark.parametrize(
    ("x", "earlier", "reason"),
    [
        ({"k" * 201: [{"a": 0.5}] * 20_001}, {"k" * 201: [{"a": 0.5}]}, None),
        ({"v": 1e30, "한": json.loads("[" * 20 + "]" * 20)}, {"한": 1}, "bad_feature"),
        ({"한": json.loads("[" * 20 + "]" * 20), "v": 1e30}, {"한": 1}, "too_deep"),
    ],
    ids=["a long name", "a value first", "the depth first"],
)
def test_a_verdict_does_not_depend_on_what_is_remembered(x, earlier, reason):
    for before in ([], [earlier]):
        (own := flattener.Flattener(settings())).flatten_all(before)
        faults = own.flatten([x], [None]).faults
        assert (faults[0].reason if faults else None) == reason


def test_answers_are_forgotten_though_every_event_asks(monkeypatch):
    monkeypatch.setattr(flattener, "_MAX_ANSWER_BYTES", 10_000)
    own = flattener.Flattener(settings())
    for number in range(500):
        own.flatten_all([{"note": f"한 {number} " + "word " * 100}])
    assert len(own._work.text) < 100_000

"""Reading by columns against its oracle, the parser of one record."""

import copy
import json
import random

import pytest

from stream_logreg.events.parser import Parser
from stream_logreg.events.record_parser import RecordParser
from stream_logreg.events.records import BadEventError, Record
from tests.support import settings

ROW = {
    "amount": 12.5,
    "count": 3,
    "ok": True,
    "city": "Oslo",
    "note": "won't ship",
    "user": {"age": 41, "zip": 1234, "geo": {"lat": 59.9, "long": 10.7}},
}
WIDE = {f"x{number}": number / 7 for number in range(40)}
LISTS = ROW | {"tags": ["a", "b"], "items": [{"sku": "b", "n": 1}], "vector": [0.5, 2]}
HEAD = {"id": "a1", "label": 1, "time": "2026-01-05T10:30:00Z"}
PATHS = {"features": "data.row", "label": "data.row.y", "id": "meta.id", "time": "meta.at"}
NESTED = {"meta": {"id": 7, "at": 1767609000123, "trace": {"spans": [1]}}}
NESTED |= {"data": {"row": ROW | {"y": "yes", "w": 2}}}
JOIN = {"label_window": "1h"}
STREAMS = {
    "plain": ({"id": 1, "label": 0, "features": {"b": 1.5, "a": "x", "c": False}}, {}),
    "sorted": ({"label": 0, "features": dict(sorted(WIDE.items())[:17])}, {}),
    "wide": (HEAD | {"features": WIDE, "weight": 2}, {}),
    "nested": (HEAD | {"features": ROW}, {}),
    "flat": (HEAD | ROW, {}),
    "flat, with only features": ({"a": 1, "b": 2}, {}),
    "flat, with a weight": (HEAD | ROW | {"weight": 70}, {"weight": "none"}),
    "flat, joined": (HEAD | ROW, JOIN),
    "lists": (HEAD | {"features": LISTS}, {}),
    "lists, flat, joined": (HEAD | LISTS, JOIN | {"labels_topic": "labels"}),
    "two times": (HEAD | {"features": ROW | {"time": 5}}, {}),
    "dots": (HEAD | {"features": ROW | {"user.name": "Ann"}}, {}),
    "paths": (NESTED, PATHS | {"weight": "data.row.w", "ignore": "user.geo"} | JOIN),
    "only": (HEAD | {"features": LISTS}, {"only": ["user.a*", "items.n", "city"]}),
    "flags": (HEAD | ROW, {"categorical": "user.z*", "text": "note", "numeric": "amount"}),
    "missing": (HEAD | ROW, {"missing": ["-9999", "x", "1"], "positive": "1"}),
    "crosses": (HEAD | LISTS, {"cross": ["city:*", "ok:tags"]}),
    "outputs": ({"a": 1, "b": "no", "features": ROW}, {"label": ["a", "b"]}),
    "only, by a pattern": (HEAD | ROW, {"only": ["*unt", "city.k"]}),
    "a wrapper's key": (HEAD | {"features": {"lat": 59.9, "long": 10.7}}, {}),
    "debezium": (
        {"op": "c", "before": None, "after": ROW | {"y": 1}},
        {"features": "after", "label": "after.y"},
    ),
}
LATE = {"id": "a1", "label": 0, "time": "2026-01-05T10:35:00Z"}
ON_TOPIC = JOIN | {"labels_topic": "labels"}
# Each is read on the labels topic, if its settings name one.
LABELS = {
    "bare": (LATE, JOIN),
    "with nulls": (LATE | {"features": None, "city": None, "user": {"age": None}}, JOIN),
    "with ignored fields": (LATE | {"by": "Ann", "n": 1}, JOIN | {"ignore": ["by", "n"]}),
    "with fields that --only drops": (LATE | {"n": 1, "m": {"k": 2}}, JOIN | {"only": "city"}),
    "weighted": (LATE | {"w": 2}, JOIN | {"weight": "w"}),
    "outputs": ({"id": 1, "a": 1, "b": None}, JOIN | {"label": ["a", "b"]}),
    "paths": ({"meta": NESTED["meta"], "data": {"y": 1}}, PATHS | {"label": "data.y"} | JOIN),
    "on a topic": (LATE | {"by": "Ann", "features": ROW, "w": "x"}, ON_TOPIC | {"weight": "w"}),
    "implied": (
        {"click": {"of": 7, "at": 1767609000}},
        ON_TOPIC | {"implied_label": True, "labels_id": "click.of", "labels_time": "click.at"},
    ),
    "from debezium": (
        {"op": "c", "before": None, "after": {"id": 1, "y": 1}},
        ON_TOPIC | {"features": "after", "label": "after.y", "id": "after.id"},
    ),
}
DEEP = json.loads("[" * 17 + "]" * 17)
VALUES = [None, True, False, 0, 1, -1, 2, 1.0, -0.0, 0.1, -9999, 2**53, 2**53 + 1, 10**20, 1e21]
VALUES += [10**400, float("nan"), float("inf"), "", " ", "1", "x", "u", "d", "NA", "1,5", "é"]
VALUES += ["e\u0301", "\u0301", "\ud800", "a\n[1]", "[1]", "[a]", '{"k": 1}', "(9,[7],[0.5])"]
VALUES += ["long" * 51, "a b" * 99, "2026-01-05", 1767609000, [], [1, 2], ["a"], [{"n": True}], {}]
VALUES += [{"a": 1}, {"long": 1}, {"size": 2, "indices": [1], "values": [3]}, DEEP, "x" * 13_000]
MAX_BYTES = [float("inf"), float("inf"), 3000]
KEYS = ["new", "id", "label", "time", "weight", "features", "__op", "__deleted", "op", "schema"]
KEYS += ["payload", "string", "indices", "user.age", "meta.id", "data.row", "items.n", "vector.0"]
KEYS += ["e\u0301", "é", 'a"b', "", "k" * 201, "age", "y"]


def objects_in(value):
    inner = (objects_in(each) for each in value.values() if type(each) is dict)
    return [value, *(each for found in inner for each in found)]


def mutated(event, rng):
    event = copy.deepcopy(event)
    target = rng.choice(objects_in(event))
    key = rng.choice(KEYS if rng.random() < 0.3 or not target else list(target))
    if (draw := rng.random()) < 0.7:
        target[key] = copy.deepcopy(rng.choice(VALUES))
    elif draw < 0.9:
        target.pop(key, None)
    else:
        for other in [each for each in target if each != key and rng.random() < 0.9]:
            del target[other]
    return event


def record_of(event, rng, topics=("events", "labels")):
    """The second topic is rare."""
    text = json.dumps(event, ensure_ascii=rng.random() < 0.5).encode(errors="surrogatepass")
    if rng.random() < 0.01:
        text = rng.choice([None, b"", text[:-1], b"[%s]" % text, text.replace(b": 1", b": -0")])
    topic, key = topics[rng.random() < 0.02], rng.choice([None, b"k", b"\xff"])
    key = b"k" * 20_000 if rng.random() < 0.005 else key
    return Record(topic, rng.randrange(2), 0, rng.choice([None, 5]), key, text)


def one_by_one(parser, records):
    events, faults = [], []
    for record in records:
        try:
            events.append(parser.parse(record))
        except BadEventError as error:
            faults.append((record, error.reason, str(error)))
    return events, faults


def assert_same_meaning(parser, oracle, records, max_bytes):
    parsed, rejections, done = [], [], 0
    while done < len(records):
        events, rejected, taken = parser.parse_all(records[done:], max_bytes)
        parsed, rejections, done = parsed + events, rejections + rejected, done + taken
    expected, faults = one_by_one(oracle, records)
    assert list(map(repr, parsed)) == list(map(repr, expected))
    assert [(each.record, each.reason, each.message) for each in rejections] == faults


@pytest.mark.parametrize(
    "seeds", [range(2), pytest.param(range(2, 30), marks=pytest.mark.exhaustive)], ids=str
)
@pytest.mark.parametrize("derive", [True, False])
@pytest.mark.parametrize("name", STREAMS)
def test_a_record_means_the_same_whatever_came_before_it(name, derive, seeds):
    usual, given = STREAMS[name]
    for seed in seeds:
        rng, chosen = random.Random(seed), settings(derive=derive, **given)
        parser, oracle = Parser(chosen), RecordParser(chosen)
        # The shape is learned from the usual event, or from an odd one, and is widened after.
        first = usual
        for _ in range(seed % 4):
            first = mutated(first, rng)
        for events in [first] * 40, *([mutated(first, rng) for _ in range(100)] for _ in range(3)):
            records = [record_of(event, rng) for event in events]
            assert_same_meaning(parser, oracle, records, rng.choice(MAX_BYTES))


@pytest.mark.parametrize(
    "seeds", [range(4), pytest.param(range(4, 40), marks=pytest.mark.exhaustive)], ids=str
)
@pytest.mark.parametrize("name", LABELS)
def test_so_does_a_late_label_among_events(name, seeds):
    usual, given = LABELS[name]
    topics = ("labels", "events") if "labels_topic" in given else ("events", "labels")
    for seed in seeds:
        rng, chosen = random.Random(seed), settings(derive=bool(seed % 3), **given)
        parser, oracle, first = Parser(chosen), RecordParser(chosen), usual
        for _ in range(seed % 4):
            first = mutated(first, rng)
        for labels in [first] * 40, *([mutated(first, rng) for _ in range(100)] for _ in range(3)):
            records = [record_of(label, rng, topics) for label in labels]
            records += [record_of(label, rng, topics[::-1]) for label in labels[:40]]
            records += [record_of(mutated(HEAD | NESTED | ROW, rng), rng) for _ in range(40)]
            rng.shuffle(records)
            assert_same_meaning(parser, oracle, records, rng.choice(MAX_BYTES))


@pytest.mark.parametrize("name", STREAMS)
def test_only_the_odd_records_of_a_stream_are_read_one_by_one(name, monkeypatch):
    usual, given = STREAMS[name]
    parser = Parser(settings(**given))
    records = [Record("events", 0, at, 5, None, json.dumps(usual).encode()) for at in range(100)]
    parser.parse_all(records)

    alone, parse = [], parser.parse
    monkeypatch.setattr(parser, "parse", lambda record: alone.append(record) or parse(record))
    records[50] = Record("events", 0, 50, 5, None, b"{")
    events, [rejection], _ = parser.parse_all(records)
    assert (len(events), alone) == (99, [rejection.record])


@pytest.mark.parametrize("name", LABELS)
def test_only_the_odd_labels_are_read_one_by_one(name, monkeypatch):
    usual, given = LABELS[name]
    parser, topic = Parser(settings(**given)), given.get("labels_topic", "events")
    records = [Record(topic, 0, at, 5, None, json.dumps(usual).encode()) for at in range(100)]
    parser.parse_all(records)

    alone, parse = [], parser.parse
    monkeypatch.setattr(parser, "parse", lambda record: alone.append(record) or parse(record))
    records[50] = Record(topic, 0, 50, 5, None, b"{")
    labels, [rejection], _ = parser.parse_all(records)
    assert ([each.features for each in labels], alone) == ([None] * 99, [rejection.record])


def test_labels_count_toward_the_bytes_of_a_batch():
    text = json.dumps(LATE | {"remark": "x" * 4000}).encode()
    parser, records = Parser(settings(**ON_TOPIC)), [Record("labels", 0, 0, 5, None, text)] * 1000
    parser.parse_all(records)
    assert parser.parse_all(records, 10_000)[2] <= 250


def test_an_empty_member_for_the_features_does_not_make_events_flat():
    records = [Record("events", 0, 0, 5, None, b'{"features": {}, "weight": 2, "label": 1}')] * 50
    parser = Parser(settings())
    assert parser.parse_all(records)[0] == parser.parse_all(records)[0]


@pytest.mark.parametrize("odd", [*VALUES, {"k" * 201: 1}, {"e\u0301": 1}], ids=lambda _: "")
def test_numbers_that_are_put_at_once_are_those_put_one_by_one(odd):
    numbers = dict(list(WIDE.items())[:8])
    members = odd if type(odd) is dict else {"odd": odd}
    events = [members | numbers, numbers | members, {"v": numbers | members, "v.x1": 1}]
    records = [
        Record("events", 0, 0, 5, None, json.dumps({"features": each}).encode()) for each in events
    ]
    at_once, singly = RecordParser(settings()), RecordParser(settings(ignore="absent"))
    assert one_by_one(at_once, records) == one_by_one(singly, records)


SPARK = {"size": 9, "indices": [7], "values": [0.5]}


@pytest.mark.parametrize(
    ("usual", "odd", "given"),
    [
        # What is left is a wrapper, once the id and the label are taken out.
        ({"id": 1, "label": 1} | SPARK, None, {}),
        ({"features": {"y": 1} | SPARK}, None, {"label": "features.y"}),
        ({"a": 1, "shop": {"id": 7, "long": 10.7}}, None, {"id": "shop.id"}),
        ({"features": {"y": {"z": 1}, "map": {"a": 1}}}, None, {"label": "features.y.z"}),
        (
            {"a": 1, "user": "anon"},
            '{"a": 1, "user": "{\\"age\\": 4}"}',
            {"only": ["a", "user.age"]},
        ),
        ({"a": 1, "m": "x"}, '{"a": 1, "m": "{\\"id\\": 5}"}', {"time": "m", "id": "m.id"}),
        (
            {"i": [{"n": 1}]},
            '{"i": [{"n": 1, "x": %s}]}' % ("[" * 300 + "]" * 300),
            {"ignore": "i.x"},
        ),
        ({"a": 1}, '{"a": 1%se-5000}' % ("0" * 5000), {}),
    ],
    ids=lambda _: "",
)
def test_rare_records_mean_the_same_after_many_usual_ones(usual, odd, given):
    texts = [json.dumps(usual)] * 40 + [odd or json.dumps(usual)]
    *first, last = [Record("events", 0, 0, 5, None, each.encode()) for each in texts]
    parser = Parser(settings(**given))
    parser.parse_all(first)
    assert parser.parse_all([last])[0] == one_by_one(RecordParser(settings(**given)), [last])[0]

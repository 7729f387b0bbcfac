"""Usual events and labels under many settings, and seeded changes to them."""

import copy
import json
import random

from stream_logreg.events.records import Record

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
ITEMS = [
    {"sku": "b c", "n": 1, "parts": [{"g": 0.1}, {"g": 0.2}]},
    {"sku": "a", "n": 2, "new": True},
]
BASKET = {"tags": ["1", "2.5"], "items": [*ITEMS, {"parts": [{"g": 0.3}]}], "vector": [3, 1, 3]}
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
    "flags on lists": (
        HEAD | {"features": BASKET},
        {"categorical": ["items.n", "vector"], "text": ["tags", "items.sku"], "missing": "1"},
    ),
    "a basket": (HEAD | {"features": BASKET}, {"ignore": "items.parts.x", "numeric": "tags"}),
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
    "on a topic": (LATE | {"by": "Ann", "features": ROW, "w": 2}, ON_TOPIC | {"weight": "w"}),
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
VALUES += [
    ["b", 1.5, None, True, 7],
    [[1], {"a": 2}, "x"],
    [None, 3],
    "北京 Москва",
    -(2**63),
    1e16,
]
VALUES += [{"string": "[1]"}, {"map": {"int": 1}}, "a1" * 101, [1e20, 1e20], [{"a": 1e20}] * 2]
KEYS = ["new", "id", "label", "time", "weight", "features", "__op", "__deleted", "op", "schema"]
KEYS += ["payload", "string", "indices", "user.age", "meta.id", "data.row", "items.n", "vector.0"]
KEYS += ["e\u0301", "é", 'a"b', "", "k" * 201, "age", "y"]


def objects_in(value):
    members = [item for each in value.values() for item in (each if type(each) is list else [each])]
    inner = (objects_in(each) for each in members if type(each) is dict)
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


def mutants(name, seed, count):
    """The stream's settings, and records of it that have each had one to three changes."""
    rng, (usual, given) = (
        random.Random(seed),
        STREAMS.get(name) or LABELS[name.removeprefix("label ")],
    )
    is_on_topic = name not in STREAMS and "labels_topic" in given
    topics = ("labels", "events") if is_on_topic else ("events", "labels")
    records = []
    for _ in range(count):
        event = usual
        for _ in range(rng.randint(1, 3)):
            event = mutated(event, rng)
        records.append(record_of(event, rng, topics))
    return given, records


NAMES = [*STREAMS, *(f"label {name}" for name in LABELS)]

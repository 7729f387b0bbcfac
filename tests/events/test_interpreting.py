"""Values that stand for others, and fields whose names or words must cost their event nothing."""

import json
import random

import numpy as np
import pytest

from stream_logreg.events.containers import from_text
from stream_logreg.events.numbers import read_number
from stream_logreg.events.packed import unpack
from stream_logreg.events.times import TimeReader
from tests.support import features_of, learn


def flat(event, **given):
    return unpack(features_of(event, **given))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            repr({"a": 'it\'s "so"\n', "b": [None, True], 3: -1.5}),
            {"a": 'it\'s "so"\n', "b": [None, True], "3": -1.5},
        ),
        (
            "{'a': np.float64(1.5), 'b': nan, 'c': Decimal('2.5')}",
            {"a": 1.5, "b": None, "c": "2.5"},
        ),
        (
            "{'a': 'True (x) 1.', 'b': (1, 2), 'é': '\\xa0'}",
            {"a": "True (x) 1.", "b": [1, 2], "é": "\xa0"},
        ),
        (
            "{u'at': datetime.datetime(2024, 1, 3, 4, 5), 'v': array([1., 2.], dtype=float32),"
            " 'n': -inf}",
            {"at": [2024, 1, 3, 4, 5], "v": [1.0, 2.0], "n": None},
        ),
        ("(59.9, 10.7)", [59.9, 10.7]),
        ("['a b', 'c']", ["a b", "c"]),
        (str(np.array([1.0, -2.5, np.nan])), [1.0, -2.5, None]),
        (str(np.array([1e-9, 2e9])), [1e-9, 2e9]),
        (str(np.array([[1, 20], [3, 4]])), [[1, 20], [3, 4]]),
        (str(np.array(["a b", "c,d"])), ["a b", "c,d"]),
        (str(np.arange(40.0)), list(range(40))),
        ('{1.5,NULL,"a \\"b\\"",007,x-y}', [1.5, None, 'a "b"', "007", "x-y"]),
        ("{{1,2},{3,4}}", [[1, 2], [3, 4]]),
    ],
)
def test_text_is_unpacked(text, value):
    assert from_text(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "[urgent]",
        "[a b]",
        "(1,234)",
        "(see a, b)",
        "{a b}",
        '{"cut": ',
        "[1 2 ... 9]",
        "[",
        "{'a': x}",
    ],
)
def test_other_text_is_not(text):
    assert from_text(text) == text


@pytest.mark.parametrize(
    ("items", "fields"),
    [
        (
            [{"key": "a", "value": {"stringValue": "x"}}, {"key": "b", "value": {"intValue": "2"}}],
            {"p.a": "x", "p.b": "2"},
        ),
        (
            [{"key": "a", "value": {"kvlistValue": {"values": [{"key": "b", "value": 1}]}}}],
            {"p.a.b": 1},
        ),
        ([{"Name": "a", "Value": 1, "Type": "int"}, {"Name": "b", "Value": None}], {"p.a": 1}),
        ([{"key": "a", "string_value": None, "int_value": 3}], {"p.a": 3}),
        ([{"key": "a", "value": "x"}, {"key": "a", "value": "y"}], {"p.a": ["x", "y"]}),
        (
            [{"name": "a", "value": {"value": 1.5, "unit": "kg"}}],
            {"p.a.unit": "kg", "p.a.value": 1.5},
        ),
        (
            [{"name": "a", "value": 1.5, "n": 0.5}],
            {"p.#": 1, "p.n": 0.5, "p.name": ["a"], "p.value": 1.5},
        ),
    ],
)
def test_lists_of_keys_and_values(items, fields):
    assert flat({"p": items}) == fields


@pytest.mark.parametrize("derive", [True, False])
@pytest.mark.parametrize("ignore", ["p.email", "*mail", "p.value", "p.value.string_value", "*.key"])
def test_an_ignored_value_stays_out_by_either_of_its_names(ignore, derive):
    event = {"x": 1, "p": [{"key": "email", "value": {"string_value": "ann@example.com"}}]}
    hidden = b"email" if ignore == "*.key" else b"ann"
    assert hidden not in features_of(event, ignore=ignore, derive=derive)


def test_a_stored_model_reads_as_it_did():
    event = {"p": [{"key": "a", "value": 0.5}], "price": "$5", "on": "31.01.2024", "v": "{1,2}"}
    as_it_is = {"p.#": 1, "p.key": ["a"], "p.value": 0.5} | {
        k: event[k] for k in ("price", "on", "v")
    }
    assert flat(event, interpret=False) == as_it_is
    assert flat(event, categorical="price")["price"] == ["$5"]


def test_the_quick_signs_miss_nothing_that_python_would_read():
    rng, read = random.Random(0), 0
    parts = [
        "1",
        "12",
        "31",
        "234",
        "2024",
        ".",
        ",",
        "/",
        "-",
        " ",
        "$",
        "%",
        "€",
        "(",
        ")",
        "Jan",
        "'",
    ]
    texts = {"".join(rng.choices(parts, k=rng.randint(2, 6))).strip() for _ in range(40_000)}
    texts = [each for each in sorted(texts) if each and each[0] != "("]
    for first in range(0, len(texts), 1000):
        own = texts[first : first + 1000]
        for text, value in zip(
            own, flat({f"{n:03}": t for n, t in enumerate(own)}).values(), strict=True
        ):
            is_number = any(read_number(text, mark) is not None for mark in ("point", "comma"))
            is_plain = text.removeprefix("-").replace(".", "", 1).isdigit()
            is_date = TimeReader().feature(text) and not text.isalnum() and text[:4] != "2024"
            if (is_number and not is_plain) or is_date:
                read += 1
                assert value != text
    assert read > 500


TYPED = ["[1e21]", "[" * 17 + "]" * 17, '{"a.b":1,"a":{"b":2}}', json.dumps([0.5] * 20_001)]
TYPED += ['[{"a": 9e19}, {"a": 9e19}]', "{1e21}"]


@pytest.mark.parametrize("text", TYPED, ids=range(len(TYPED)))
def test_what_a_customer_types_is_text_if_it_cannot_be_fields(text):
    found = flat({"payload": '{"n": 1}', "review": text, "x": 2})
    assert found.pop("review").strip() == text[:15_999]
    assert found == {"payload.n": 1, "x": 2}


def test_such_text_is_left_out_if_it_may_hold_an_ignored_field():
    assert flat({"a": '{"secret": "s", "n": 1e21}', "x": 2}, ignore="a.secret") == {"x": 2}


def test_a_fault_outside_any_text_still_rejects_the_event():
    [rejection] = learn([{"review": "[1]", "x": 1e21}])[2]
    assert "'x' is 1e+21" in rejection.message


@pytest.mark.parametrize("value", [["wifi"], "wifi", 3, [], [{"kind": "pool"}]])
def test_a_flat_field_may_be_named_features(value):
    expected = flat({"price": 1.5, "other": value})
    found = flat({"price": 1.5, "features": value, "label": 1})
    assert found == {name.replace("other", "features"): each for name, each in expected.items()}


def test_an_object_or_a_vector_of_that_name_holds_the_features():
    assert flat({"source": "a", "features": [0.5]}) == {"0": 0.5}
    assert flat({"source": "a", "features": [{"name": "n", "value": 2}]}) == {"n": 2}
    event = {"price": 1.5, "features": {"wifi": True}}
    assert flat(event) == {"wifi": True}
    assert flat(event, features="none") == {"features.wifi": True, "price": 1.5}


def test_a_flat_field_may_be_named_time():
    assert flat({"time": "Lunch"}) == {"time": "Lunch"}
    assert flat({"time": 7200}) == {"time": "1970-01-01T02:00", "time.value": 7200}
    assert flat({"time": 1_700_000_000}) == {"time": "2023-11-14T22:13"}
    assert flat({"time": 7200, "x": 1}, ignore="time") == {"x": 1}


@pytest.mark.parametrize(
    "held",
    [
        [{"key": "email", "value": "secret"}, {"key": None, "value": 2}],
        [{"key": "email", "value": "secret", "namespace": "a", "type": "text"}],
        "{'email': 'secret', 'n': inf}",
        "{'email': 'secret', 'n': <Money 3>}",
        '{"email": "secret", "cut',
    ],
)
def test_an_ignored_field_stays_out_of_a_container_that_is_not_whole(held):
    found = flat({"p": held, "note": "(no such field)"}, ignore=["p.email", "note.email"])
    assert "secret" not in repr(found)
    assert found["note"] == "(no such field)"


@pytest.mark.parametrize("unit", ["\\'", '\\"', "a(", "a('", "(", "'\\\\"])
@pytest.mark.parametrize("ends", ["[]", "{}"])
def test_the_longest_text_of_unclosed_quotes_is_left_as_it_is(unit, ends):
    """A scan from each of them would take an hour."""
    text = ends[0] + unit * 200_000 + "'" * (unit == "'\\\\") + ends[1]
    assert type(from_text(text)) in (str, list)


@pytest.mark.parametrize("key", ["ParameterKey", "key", "Name", "id"])
def test_any_usual_name_holds_a_pairs_key(key):
    assert flat({"p": [{key: "size", "ParameterValue": "XL"}]}) == {"p.size": "XL"}


def test_line_items_keep_their_total():
    found = flat({"items": [{"name": "hat", "value": 9.5}, {"name": "cap", "value": 2}]})
    assert (found["items.value"], found["items.#"], found["items.hat"]) == (11.5, 2, 9.5)
    assert found["items.name"] == ["cap", "hat"]


def test_the_basic_form_of_an_iso_time_is_that_time():
    assert flat({"at": "20240131T143000Z"}) == {"at": "2024-01-31T14:30"}

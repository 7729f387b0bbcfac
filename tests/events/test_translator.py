"""A waiting event that is read again gets the features that its record would have given."""

import itertools

import pytest

from stream_logreg.events.packed import unpack
from stream_logreg.events.parser import Parser
from stream_logreg.events.translator import Translator
from tests.support import records, settings

EVENT = {
    "amount": "12.5",
    "zip": 7,
    "new": True,
    "note": "Some words, again and again. " * 400,
    "user": {"age": 41, "email": "ann@example.com", "home": {"floor": 3}},
    "tags": ["b", "a"],
    "codes": [30, 10, 20],
    "vector": [0.5, 1.5],
    "sparse": {"size": 9, "indices": [0, 7], "values": [1, 2]},
    "items": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}],
}
READINGS = [
    {},
    {"numeric": "amount"},
    {"categorical": ["user", "zip", "new"]},
    {"categorical": ["codes", "vector", "items"]},
    {"text": ["note", "tags"]},
    {"ignore": ["user.email", "items.n", "cod*"]},
    {"only": ["user.home", "zip", "items"]},
    {"missing": ["7", "a"]},
    {"cross": "tags:user.email"},
]
# These keep every value, so that any other reading can be made from them.
WHOLE = [{}, {"cross": "zip:tags"}, {"categorical": ["zip", "user", "new"]}, {"text": "note"}]


def read(features, given):
    event = {"id": 1, "time": 1_700_000_000, "features": features}
    return Parser(given).parse(records([event])).events.features[0, 0]


def translated(features, source, target):
    source, target = settings(**source), settings(**target)
    return unpack(Translator(source, target).translate([read(features, source)])[0])


@pytest.mark.parametrize("derive", [True, False])
@pytest.mark.parametrize("target", READINGS, ids=str)
def test_it_is_what_the_target_makes_of_the_record(target, derive):
    target = target | {"derive": derive}
    for source in WHOLE:
        assert translated(EVENT, source, target) == unpack(read(EVENT, settings(**target))), source


@pytest.mark.parametrize("derive", [True, False])
def test_so_it_is_from_a_model_that_derives_nothing(derive):
    # That model keeps neither the time, nor a long text, nor the terms of a sum.
    event = {name: value for name, value in EVENT.items() if name not in ("note", "items")}
    event |= {"payload": '{"email": "ann@example.com", "plan": "gold"}'}
    sources = [{}, {"cross": "tags:user.email"}, {"categorical": "user"}]
    for source, target in itertools.product(sources, [*READINGS, {"ignore": "payload.email"}]):
        target = target | {"derive": derive}
        expected = unpack(read(event, settings(**target)))
        expected.pop("time", None)
        assert translated(event, source | {"derive": False}, target) == expected, (source, target)


def test_a_field_that_the_target_rejects_is_left_out_and_the_others_are_read():
    target = {"derive": False, "numeric": "amount", "cross": "tags:note"}
    rest = {name: value for name, value in EVENT.items() if name != "amount"}
    expected = unpack(read(rest, settings(**target)))
    assert translated(EVENT | {"amount": "unknown"}, {}, target) == expected


def test_an_event_that_passes_the_targets_limit_has_no_features():
    event = {name: [f"t{n}" for n in range(200)] for name in "ab"}
    assert translated(event, {}, {"derive": False, "cross": "a:b"}) == {}


def test_a_field_that_becomes_the_label_or_cannot_be_told_from_an_ignored_one_goes():
    event = {"bought": 1, "x": 2, "k" * 300: {"email": "ann@example.com"}}
    assert translated(event, {}, {"label": "bought", "ignore": ["*.email", "time"]}) == {"x": 2}

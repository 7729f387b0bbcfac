"""Which fields get a history, and which lose it."""

import random

import pytest

from stream_logreg.errors import SettingError
from stream_logreg.model.entities import choice
from stream_logreg.pipeline import Pipeline
from tests.entities.support import LABELLED, LATE, STREAM, events_counted, said
from tests.support import learn, records, settings


def chosen(count, features_of, **given):
    rng = random.Random(0)
    events = [{"features": features_of(n, rng), "label": n % 2} for n in range(count)]
    entities = learn(events, **given)[0].model.entities
    return sorted(entities.fields), entities.layout.amounts


def test_only_a_field_whose_values_come_again_is_an_entity():
    def features(number, rng):
        user = rng.randrange(400)
        return {
            "user": user,
            "email": f"u{user}@example.com" if number % 10 else None,
            "device": f"d{rng.randrange(200)}",
            "trace": f"t{number}",
            "hour": 1_700_000_000 + number // 10,
            "day": f"2024-01-{10 + rng.randrange(20)}",
            "plan": rng.choice("abc"),
            "coupon": f"k{rng.randrange(50)}" if number % 4 == 0 else None,
            "tags": [f"t{rng.randrange(50)}", "x"],
            "age": 20.5 + user,
            "change": round(rng.gauss(0, 9), 3),
            "price": str(round(rng.lognormvariate(3, 1), 1)),
        }

    assert chosen(2100, features) == (["device", "user"], ["price", "change"])


def test_cards_that_seldom_repeat_are_found_as_the_stream_goes_on():
    def features(_, rng):
        small = {f"s{n}": f"v{rng.randrange(10 + n)}" for n in range(5)}
        return small | {"card": f"c{rng.randrange(2_000_000)}"}

    assert "card" not in chosen(1100, features)[0]
    assert chosen(33_000, features)[0] == ["card", "s2", "s3", "s4"]


@pytest.mark.parametrize(
    ("entity", "fields"),
    [("features.entry", ["entry"]), (["auto", "entry"], ["card", "entry", "shop"])],
)
def test_a_field_that_is_named_is_one_from_the_start(entity, fields):
    assert learn(LABELLED[:1], entity=entity)[0].model.entities.counts["values"] == 1
    assert chosen(300, lambda n, _: LABELLED[n]["features"], entity=entity) == (fields, ["amount"])


@pytest.mark.parametrize(
    "given", [{"entity": "none"}, {"derive": False}, {"model": "adaline", "derive": True}], ids=str
)
def test_some_models_keep_none(given):
    assert Pipeline(settings(**given)).model.entities is None


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"entity": ["none", "card"]}, "none cannot go with"),
        ({"entity": list("abcdefg")}, "6 fields at most"),
        ({"entity": "card", "model": "perceptron"}, "needs the logistic model"),
    ],
)
def test_a_bad_wish_is_refused(given, cause):
    with pytest.raises(SettingError, match=cause):
        settings(**given)


@pytest.fixture
def short_trials(monkeypatch):
    monkeypatch.setattr(choice, "TRIAL_LABELS", 4000)
    monkeypatch.setattr(choice, "REVIEW_INTERVAL", 1000)


@pytest.mark.usefixtures("short_trials")
def test_a_history_that_says_nothing_is_given_up_and_tried_again_seldom():
    rng, pipeline, active = random.Random(0), Pipeline(settings()), []
    for _ in range(60):
        events = [
            {"x": (x := rng.gauss(0, 1)), "user": f"u{rng.randrange(500)}"}
            | {"label": rng.gauss(0, 1) < x}
            for _ in range(1000)
        ]
        pipeline.step(records(events))
        active.append(pipeline.model.entities.counts["values"] > 0)
    assert active[:3] == [True] * 3
    assert 0 < sum(active[10:]) <= 6


@pytest.mark.usefixtures("short_trials")
def test_a_field_that_earns_stays_while_one_beside_it_goes():
    rng = random.Random(0)
    noisy = [
        each | {"features": each["features"] | {"server": f"s{rng.randrange(40)}"}}
        for each in LABELLED[:20_000]
    ]
    assert learn(noisy[:2000])[0].model.entities.fields == ["card", "shop", "server"]
    entities = learn(noisy)[0].model.entities
    assert (entities.fields, entities.counts["values"]) == (["card", "shop"], 400)


@pytest.mark.usefixtures("short_trials")
def test_events_that_wait_keep_their_probabilities_when_the_last_field_is_given_up(monkeypatch):
    monkeypatch.setattr(choice, "LEAST_GAIN", 1e9)
    pipeline = Pipeline(settings(**LATE))
    result = pipeline.step(records(STREAM[:16_000]))
    published = {each.id: each.probability for each in result.predictions(0.5)}
    assert not pipeline.model.entities.fields
    assert published != said(Pipeline(settings(entity="none", **LATE)), STREAM[:16_000])
    assert all(each.probability == published[each.id] for each in result.outcomes())


def test_an_outage_erases_no_history():
    """It covers the start of one sample, and the whole of another."""
    events = [
        each | {"features": {"entry": "chip"}} if 512 <= each["id"] < 2100 else each
        for each in LABELLED[:4100]
    ]
    for count in (1100, 2100, 4100):
        entities = learn(events[:count])[0].model.entities
        assert (entities.fields, entities.layout.amounts) == (["card", "shop"], ["amount"])
    assert events_counted(learn(events[:2100])[0]).sum() == 2 * 256


@pytest.mark.parametrize("digits", [4, 10])
def test_hexadecimal_ids_are_entities_though_some_spell_numbers(digits):
    for seed in range(6):
        rng = random.Random(seed)
        cards = [f"{rng.getrandbits(4 * digits):0{digits}x}" for _ in range(300)]
        events = [{"card": rng.choice(cards), "label": n % 2} for n in range(256)]
        assert learn(events)[0].model.entities.fields == ["card"]


def test_a_wide_event_leaves_room_for_its_ids_and_its_money():
    def features(number, rng):
        measures = {f"V{n}": rng.gauss(0, 1) for n in range(100)}
        return (
            measures
            | {f"F{n}": rng.randrange(2) for n in range(100)}
            | LABELLED[number]["features"]
        )

    fields, amounts = chosen(300, features)
    assert (fields, amounts[0]) == (["card", "shop"], "amount")


@pytest.mark.parametrize(("other", "amounts"), [("fee", ["fee"]), (None, ["cents"])])
def test_an_entity_is_an_amount_only_if_nothing_else_is(other, amounts):
    def features(_, rng):
        own = {"card": f"c{rng.randrange(99)}", "cents": round(rng.lognormvariate(6, 1))}
        return own | ({other: rng.random()} if other else {})

    assert chosen(600, features) == (["card", "cents"], amounts)

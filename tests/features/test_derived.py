"""Derived features: what is read from a value, what is found, and what is forgotten."""

import json
import math
import random
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from stream_logreg import OnlineModel
from stream_logreg.events.words import words_of
from stream_logreg.features.derived import deriver
from stream_logreg.features.vocabulary import CrossName
from stream_logreg.store.format import state_digest
from tests.harness import cli
from tests.store.test_files import restored
from tests.support import learn, log_loss, model_of, records, stream, write_events

seeded = settings(max_examples=150)


def names(pipeline):
    return set(map(str, pipeline.model.vocabulary.names()))


def read(value, **given):
    return names(learn([{"f": value, "label": 1}], **given)[0])


def loss(events, last=0, **given):
    return log_loss(list(map(structs.asdict, learn(events, **given)[1][-last:])))


def drawn(count, make, seed=0):
    """`make` gives an event's features and its logit."""
    rng = random.Random(seed)
    made = (make(rng, at) for at in range(count))
    return [{"features": x, "label": rng.random() * (1 + math.exp(-z)) < 1} for x, z in made]


def crossed(pipeline):
    found = (each for each in pipeline.model.vocabulary.names() if isinstance(each, CrossName))
    return {each.field for each in found}


THURSDAY = {"weekday of f = Thursday", "month of f = 2"}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (70, {"f", "f in [64, 91)", "f=70"}),
        (" 70 ", {"f", "f in [64, 91)", "f=70"}),
        ("-2.5", {"f", "f in (-2.83, -2]", "f=-2.5"}),
        (0.123, {"f", "f in [0.0884, 0.125)"}),
        (-5e-324, {"f", "f in (-1.57e-308, -1.11e-308]"}),
        (1e-300, {"f", "f in [7.47e-301, 1.06e-300)"}),
        ("070", {"f=070"}),
        ("2024-02-29T14:05:00+09:00", THURSDAY | {"hour of f = 14"}),
        ("2024-02-29", THURSDAY | {"f=2024-02-29"}),
        ("2024-02-29t02:05:00.123456789+01:00[Europe/Paris]", THURSDAY | {"hour of f = 2"}),
        ("2024/02/29 2:05 PM", THURSDAY | {"hour of f = 14"}),
        (
            "12:05am",
            {"hour of f = 0", "f=12:05am", *(f'f has "{w}"' for w in ("12", "05am", "12 05am"))},
        ),
        ("0000-00-00", {"f=0000-00-00"}),
        ("+070.123", {"f", "f in [64, 91)"}),
        (".", {"f=."}),
        ("7590-VHVEG", {"f=7590-VHVEG"}),
        ("Да, ДА", {"f=Да, ДА", 'f has "да"', 'f has "да да"'}),
        ("a.io/b", {"f=a.io/b", *(f'f has "{each}"' for each in ("a", "io", "b", "a io", "io b"))}),
        ([7], {"f.0", "f.0 in [5.66, 8)", "f.0=7", "f=7"}),
        ({"int": 0}, {"f", "f in [0, 0]", "f=0"}),
        ('{"a": "b"}', {"f.a=b"}),
        ("(9,[7],[0.123])", {"f.values.7", "f.values.7 in [0.0884, 0.125)"}),
        (" ", set()),
    ],
)
def test_a_values_readings_have_plain_names(value, expected):
    assert read(value) == expected


def test_flags_overrule_how_a_value_looks():
    assert read("70", categorical="f") == read(70, categorical="f") == {"f=70"}
    assert read("70", text="f") == {'f has "70"'}
    assert read(["not", "so good"], text="f") == {"f=not", "f=so", "f=good"}
    assert read("A-b", text="f", derive=False) == {"f=a", "f=b"}
    assert read(70, derive=False) == read(70, optimizer="sgd") == {"f"}
    assert read(70, optimizer="sgd", derive=True) == read(70)


def test_ids_too_large_for_a_float_stay_apart():
    assert f"f={2**60 + 1}" in read(2**60 + 1) & read(str(2**60 + 1))


@seeded
@given(st.text(st.characters(max_codepoint=0x1FFFF, exclude_categories=["Cs", "Cn"]), max_size=50))
def test_the_compiled_words_are_the_plain_ones(text):
    pipeline, _, _ = learn([{"f": text, "label": 1}], text="f")
    found = {each.value for each in pipeline.model.vocabulary.names() if each.kind == "word"}
    assert found == {name[2:] for name in read(text, text="f", derive=False)}
    assert text.isascii() <= (found == set(words_of(text)))


@seeded
@given(st.integers(10**9, 4 * 10**9 - 1), st.sampled_from([1, 10**3, 10**6, 10**9]))
def test_the_parts_of_a_time_are_the_calendars(seconds, unit):
    moment = datetime.fromtimestamp(seconds, UTC)
    parts = {f"hour of f = {moment.hour}", f"weekday of f = {moment:%A}"}
    parts |= {f"month of f = {moment.month}"}
    assert read(moment.isoformat()) == parts <= read(seconds * unit)


@seeded
@given(st.integers(-(10**14), 10**14), st.integers(-12, 0), st.sampled_from(["", "e"]))
def test_a_number_is_read_alike_in_quotes(digits, power, form):
    value = float(f"{digits}e{power}")
    events = [{"f": each, "label": 1} for each in (3, 5, value)]
    text = f"{digits}e{power}" if form else repr(value)
    assert model_of([*events[:2], {"f": text, "label": 1}]) == model_of(events)


def test_the_events_own_time_is_read_in_any_form_unless_it_is_ignored():
    def own(time, **given):
        return names(learn([{"features": {}, "time": time, "label": 1}], **given)[0])

    expected = {"hour of time = 1", "weekday of time = Friday", "month of time = 1"}
    assert own(90_000) == own("1970-01-02 01:59") == own(90_000, label_window="1h") == expected
    assert own(90_000, ignore="time") == own("soon") == own(90_000, derive=False) == set()


def bands(rng, at):
    amount = rng.lognormvariate(3, 2)
    return {"amount": amount}, 3 if 16 < amount < 128 else -3


def nights(rng, at):
    moment = datetime(2024, 1, 1) + timedelta(hours=rng.uniform(0, 9000))
    return {"created": moment.isoformat()}, 3 if moment.hour < 6 else -3


def far_from_the_centre(rng, at):
    is_rare = rng.random() < 0.02
    return {f"x{n}": rng.gauss(1000, 3 if is_rare else 1) for n in range(10)}, 40 * is_rare - 20


def exclusive_or(rng, at):
    x = {name: rng.choice("ab") for name in "pqrst"} | {"n": rng.gauss(0, 1)}
    return x, 3 if (x["p"] == "a") != (x["n"] > 0) else -3


@pytest.mark.parametrize("make", [bands, nights, far_from_the_centre, exclusive_or])
def test_it_learns_what_the_fields_as_they_are_cannot_show(make):
    events = drawn(4000, make)
    assert loss(events, 2000) < 0.5 * loss(events, 2000, derive=False)


def test_the_first_event_of_a_rare_class_that_lies_apart_is_no_great_surprise():
    def apart(rng, at):
        return {f"x{n}": rng.gauss(2 * (at < 300), 0.5) for n in range(30)}, 80 * (at == 300) - 40

    *_, usual, first = learn(drawn(301, apart))[1]
    assert usual.probability < 0.001 < 0.1 < first.probability


def test_a_cross_is_found_where_there_is_one_and_given_up_with_its_fields():
    pipeline = learn(drawn(4096, exclusive_or))[0]
    assert crossed(pipeline) & {"n × p", "p × n"}
    pipeline.step(records(stream(4096)))
    assert not any("p" in each.split(" × ") for each in crossed(pipeline))
    assert state_digest(restored(pipeline)) == state_digest(pipeline)


def test_where_there_is_nothing_to_derive_it_costs_little():
    events = stream(4000)
    assert loss(events) < 1.02 * loss(events, derive=False)


def tenants(rng, at):
    tenant, x = rng.randrange(100, 106), rng.gauss(50, 3)
    return {"tenant": tenant, "x": x}, (x - 50) * (1 if tenant % 2 else -1)


def test_each_tenant_can_have_its_own_slopes():
    events = drawn(3000, tenants)
    assert loss(events, 1000, cross="tenant:*") < 0.36 < 0.45 < loss(events, 1000)
    assert "a in [2.83, 4) × b=x" in names(learn([{"a": 3, "b": "x", "label": 1}], cross="a:b")[0])


def with_field(events, make):
    return [
        e | {"features": e["features"] | make(at, e["features"])} for at, e in enumerate(events)
    ]


@pytest.mark.parametrize(
    "rising",
    [
        lambda at: at,
        lambda at: 1.7e12 + 6e4 * at + at * 7919 % 10**5,
        lambda at: at // 400,
        lambda at: 10**6 - at,
    ],
    ids=["a row number", "a time with jitter", "a day", "a countdown"],
)
def test_a_number_that_only_rises_is_no_size(rising):
    model = OnlineModel()
    for at, event in enumerate(stream(3000)):
        model.learn_one(event["features"] | {"n": rising(at)}, at % 1500 > 1000 or event["label"])
    x = {"x": 0.1, "y": 5.1}
    below, near, far = (model.score_one(x | {"n": value}) for value in (-5.001, 3.001, 1e19))
    assert below == near == far


@pytest.mark.parametrize(("stand_in", "every"), [(-9999, 20), (-9999, 3), (1e9, 50), (0, 10)])
def test_a_stand_in_does_not_flatten_the_real_values(stand_in, every):
    def years(gap):
        return with_field(stream(3000), lambda at, x: {"x": 2000 + x["x"] if at % every else gap})

    assert loss(years(stand_in)) < 1.04 * loss(years(None))


def population(first):
    """Fifty shops that matter, and an id for each event."""

    def make(rng, at):
        shop = first + rng.randrange(50)
        return {"shop": f"s{shop}", "visit": f"v{first}-{at}"}, 3 if shop % 2 else -3

    return make


def test_names_that_are_seen_once_or_no_longer_make_way():
    events = drawn(5000, population(0)) + drawn(5000, population(50))
    pipeline, predictions, _ = learn(events, max_features=120)
    assert len(pipeline.model.vocabulary) <= 120
    shops = {name for name in names(pipeline) if name.startswith("shop=") and "×" not in name}
    assert shops == {f"shop=s{shop}" for shop in range(50, 100)}
    assert log_loss(list(map(structs.asdict, predictions[-2000:]))) < 1.05 * loss(events, 2000)


def varied(rng, at):
    x, logit = exclusive_or(rng, at)
    note = " ".join(f"w{rng.randrange(300)}" for _ in range(rng.randrange(6)))
    return x | {"note": note, "row": at, f"rare{rng.randrange(99)}": 1.5}, logit


@pytest.mark.parametrize(
    "given",
    [
        {"max_features": 300},
        {"max_features": 4},
        {"max_features": 300, "batch_size": 7, "cross": "p:*"},
        {"max_features": 300, "label_window": "50s", "missing_label": "negative"},
        {"derive": True, "model": "adaline", "label": ["label", "other"]},
    ],
    ids=str,
)
def test_neither_batches_nor_restores_change_a_bit(given, monkeypatch):
    monkeypatch.setattr(deriver, "HISTORY_EVENTS", 200)
    events = [
        event | {"id": at, "time": at, "other": at % 2} | ({"label": None} if at % 9 == 0 else {})
        for at, event in enumerate(drawn(1300, varied))
    ]
    whole, predictions, _ = learn(events, **given)
    pipeline, said = learn([], **given)[0], []
    for first in range(0, len(events), 37):
        said += pipeline.step(records(events)[first : first + 37]).predictions(0.5)
        pipeline = restored(pipeline)
    assert said == predictions
    assert state_digest(pipeline) == state_digest(whole)
    assert given.get("max_features") == 4 or crossed(whole)


def test_scoring_changes_nothing():
    pipeline = learn(drawn(300, varied), max_features=300)[0]
    before = state_digest(pipeline)
    pipeline.step(records({"features": each["features"]} for each in drawn(300, varied, seed=1)))
    assert state_digest(pipeline) == before


def test_the_largest_event_and_the_longest_names_fit():
    texts = {f"{n}" + "ф" * 190: " ".join(map(str, range(n, n + 3000))) for n in range(30)}
    pipeline, [prediction], _ = learn([texts | {"label": 1}], cross="0*:1*")
    assert math.isfinite(prediction.probability)
    assert state_digest(restored(pipeline)) == state_digest(pipeline)


@pytest.mark.parametrize("flags", [[], ["--derive", "--learning-rate", 0.01]], ids=str)
def test_river_repeats_the_steps_of_derived_features(tmp_path, flags):
    file = write_events(tmp_path / "events", drawn(600, varied))
    [model] = cli("replay", file, "--check-river", "--json", *flags).json["models"]
    assert model["river_check"]["checked"] == 600
    assert model["river_check"]["largest_difference"] < 1e-12


def test_an_explanation_sums_a_fields_readings(tmp_path):
    cli("replay", write_events(tmp_path / "in", drawn(999, bands)), "--save", tmp_path / "model")
    ask = ["inspect", tmp_path / "model", "--event", json.dumps({"amount": 70.123, "new": "a"})]
    event = cli(*ask, "--json").json["event"]
    [amount] = [term for term in event["terms"] if term["feature"] != "(intercept)"]
    assert (amount["feature"], event["unknown"]) == ("amount", ["new=a"])
    assert amount["logit"] == pytest.approx(sum(each["logit"] for each in amount["readings"]))
    assert sum(term["logit"] for term in event["terms"]) == pytest.approx(event["logits"]["label"])
    assert "amount in [64, 91)" in cli(*ask).out


def test_the_strongest_weights_are_not_those_of_names_that_were_seen_once(tmp_path):
    events = with_field(stream(3000), lambda at, _: {"visit": f"v{at}"})
    cli("replay", write_events(tmp_path / "in", events), "--save", tmp_path / "model")
    found = [
        each["feature"] for each in cli("inspect", tmp_path / "model", "--json").json["weights"]
    ]
    assert found[0] == "x"
    assert not any("visit" in each for each in found[:8])


def test_codes_do_not_count_toward_the_limit_twice():
    assert not learn([{str(n): list(range(1000)) for n in range(12)}])[2]

import gc
import json
import random
import tracemalloc
from collections import ChainMap
from decimal import Decimal

import numpy as np
import pytest
from msgspec import structs
from river import datasets

from stream_logreg import OnlineModel
from stream_logreg.events.batch import Batch
from stream_logreg.events.event import MAX_FEATURES, MAX_NAMES_LENGTH
from stream_logreg.events.flattener import answers, crosses
from stream_logreg.events.records import BadEventError
from stream_logreg.features import as_given
from stream_logreg.pipeline import Pipeline
from tests.model.support import is_finite
from tests.support import (
    fingerprint_of,
    learn,
    log_loss,
    model_of,
    records,
    river_probabilities,
    settings,
    stream,
)

either_way = pytest.mark.parametrize("derive", [True, False])


def test_plain_sgd_equals_an_independent_river_run():
    phishing = [{"features": x, "label": y} for x, y in datasets.Phishing()]
    tokens = [event | {"features": {"t": list(event["id"])}} for event in stream(300)]
    events = phishing + stream(500) + tokens
    _, predictions, _ = learn(events, learning_rate=0.01, scale=False)
    ours = [prediction.probability for prediction in predictions]
    assert ours == pytest.approx(river_probabilities(events), rel=0, abs=1e-9)
    assert [prediction.step for prediction in predictions] == list(range(len(events)))


@pytest.mark.parametrize("given", [{}, {"max_features": 4}, {"batch_size": 5}], ids=str)
def test_where_batches_are_cut_changes_nothing(given):
    rng, events = random.Random(1), stream(600)
    for event in events:
        event["features"] |= {f"rare{rng.randrange(40)}": rng.choice([1.5, "a", "2"])}
        event["label"] = event["label"] if rng.random() < 0.8 else None
    runs = [learn(events, batch, **given) for batch in (1, 7, 500)]
    assert runs[0][1] == runs[1][1] == runs[2][1]
    assert len({fingerprint_of(pipeline) for pipeline, _, _ in runs}) == 1


def test_extreme_values_leave_a_model_that_still_learns():
    extreme = [
        b'{"features":{"x":%s},"label":1}' % v for v in (b"1e-320", b"1e200", b"Infinity", b"inf")
    ]
    pipeline, predictions, rejections = learn(extreme + stream(100))
    assert len(rejections) == 3
    assert is_finite(pipeline.model)
    hurt, clean = (
        log_loss(map(structs.asdict, run[-50:])) for run in (predictions, learn(stream(100))[1])
    )
    assert hurt < 1.1 * clean < 0.69


@pytest.mark.parametrize(
    "bystander",
    [{"x": 200_000, "new": "v"}, {"features": {"x": 200_000, "new": "v"}, "label": 1, "weight": 0}],
)
def test_an_event_with_no_label_or_no_weight_changes_nothing(bystander):
    first, second = stream(2)
    assert model_of([first, bystander, second]) == model_of([first, second])


def test_a_flag_that_is_sent_only_when_set_is_learned():
    rng = random.Random(0)
    events = [
        {"features": {"returning": 1} if label else {}, "label": label}
        for label in (rng.random() < 0.3 for _ in range(500))
    ]
    for prediction in learn(events)[1][-100:]:
        assert prediction.probability == pytest.approx(prediction.label, abs=0.1)


@pytest.mark.parametrize(("derive", "slots"), [(False, 25_000), (True, 15_000)])
def test_memory_levels_off_under_a_million_distinct_ids(derive, slots):
    pipeline, sizes = Pipeline(settings(max_features=20_000, derive=derive)), []
    for first in range(0, 1_000_000, 50_000):
        ids = ([f"u{n + k}" for k in range(50)] for n in range(first, first + 50_000, 50))
        pipeline.step(records({"user": each, "label": first % 2} for each in ids))
        sizes.append(len(pipeline.model.vocabulary))
        if first == 850_000:
            tracemalloc.start()
    gc.collect()
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert set(sizes[2:]) == {slots}
    assert held_bytes < 100_000


@either_way
def test_long_names_take_bounded_room_and_stay_apart(derive):
    events = [{"url": "a" * 100_000 + end, "label": 1} for end in "xyx"]
    names = learn(events, derive=derive)[0].model.vocabulary.names()
    assert [each.kind for each in names].count("category") == 2
    assert max(map(len, map(str, names))) < 100


def test_a_numeric_field_that_turns_into_strings_is_still_read_as_numbers():
    events = stream(200)
    quoted = [e | {"features": e["features"] | {"y": str(e["features"]["y"])}} for e in events]
    assert model_of(events[:50] + quoted[50:], derive=False) == model_of(events, derive=False)


@pytest.mark.parametrize("strays", [[0], range(10), range(0, 3000, 50), range(1500, 1520)], ids=str)
def test_codes_that_are_sent_unquoted_do_not_retype_their_field(strays):
    rng = random.Random(0)
    events = [
        {"shop": str(1000 + rng.randrange(10 + at // 10)), "label": at % 2} for at in range(3000)
    ]
    mixed = [e | {"shop": int(e["shop"])} if at in strays else e for at, e in enumerate(events)]
    quoted = {f"shop={e['shop']}" for e in mixed if isinstance(e["shop"], str)}
    for batch in (7, 3000):
        assert set(map(str, learn(mixed, batch, derive=False)[0].model.vocabulary.names())) == {
            "shop",
            *quoted,
        }


@pytest.mark.parametrize("text", ["0", "4711", "007", "250.1", "0.07", "9" * 18, "9" * 13 + ".99"])
def test_a_code_in_a_field_that_has_held_a_number_is_read_both_ways(text):
    pipeline = learn([], derive=False)[0]
    events = pipeline.parser.parse(records([{"x": 1, "label": 1}, {"x": text, "label": 1}])).events
    examples, from_text = as_given.encode(pipeline.model.vocabulary, Batch.of(events))
    assert (examples.number_values[1], examples.category_starts[2], from_text) == (
        float(text),
        1,
        1,
    )


@pytest.mark.parametrize("share", [0.25, 0.5, 0.9])
@either_way
def test_a_number_that_is_sometimes_quoted_is_learned_as_well(share, derive):
    rng, values = random.Random(0), [at * 7919 % 2000 for at in range(6000)]
    events = [{"x": x, "label": x + rng.gauss(0, 300) > 1000} for x in values]
    mixed = [e | {"x": str(e["x"])} if e["x"] and rng.random() < share else e for e in events]
    ours, clean = (
        log_loss(map(structs.asdict, learn(each, derive=derive)[1])) for each in (mixed, events)
    )
    assert ours < 1.03 * clean


@either_way
def test_whole_numbers_that_turn_into_strings_are_still_read_as_numbers(derive):
    events = [{"age": 20 + at % 50, "label": at % 50 > 20} for at in range(200)]
    quoted = [event | {"age": str(event["age"])} for event in events]
    assert model_of(events[:20] + quoted[20:], derive=derive) == model_of(events, derive=derive)


@pytest.mark.parametrize("places", [[0], [0, 1], [1], [10], [2000], [500, 1000, 1500]], ids=str)
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("given", [{}, {"batch_size": 7}], ids=str)
def test_a_huge_weight_does_not_ruin_what_follows(places, label, given):
    events = stream(6000)
    odd = [
        e | {"weight": 1e9, "label": label} if at in places else e for at, e in enumerate(events)
    ]
    hurt, clean = (
        log_loss(map(structs.asdict, learn(each, **given)[1][2001:])) for each in (odd, events)
    )
    assert hurt < 1.05 * clean


@pytest.mark.parametrize(
    ("features", "given", "reason"),
    [
        ({"k" * 100_000: {str(i): [0] * 20_000 for i in range(4)}}, {}, "too_large"),
        ({str(i): [0] * 20_000 for i in range(10)}, {}, "too_many_features"),
        (
            {name: list(map(str, range(140))) for name in "abcdef"},
            {"cross": ["a:b", "a:c", "a:d", "a:e", "a:f"]},
            "too_many_features",
        ),
    ],
    ids=["a long name", "many vectors", "crosses"],
)
def test_an_event_is_refused_before_more_than_a_legal_ones_work(
    monkeypatch, features, given, reason
):
    sizes, short = [], answers.shortened
    for module in (answers, crosses):
        monkeypatch.setattr(module, "shortened", lambda x: sizes.append(len(x)) or short(x))
    text = json.dumps({"features": features}, separators=",:").encode()
    assert [each.reason for each in learn([text], **given)[2]] == [reason]
    assert len(sizes) <= MAX_FEATURES + 200
    assert sum(sizes) <= MAX_NAMES_LENGTH


def test_a_step_of_heavy_events_takes_only_the_first_few():
    heavy = {"a": list(map(str, range(100))), "b": list(map(str, range(100))), "label": 1}
    given, events = settings(cross="a:b", derive=False), [b"bad", *[heavy] * 9, b"bad"]
    result = Pipeline(given).step(records(events), max_work=150_000)
    assert (len(result.records), len(result.events), len(result.rejections)) == (4, 3, 1)


class TestOnlineModel:
    def test_it_is_the_services_model(self):
        model, events = OnlineModel(), stream(100)
        ours = []
        for event in events:
            ours.append(model.predict_proba_one(event["features"])[True])
            model.learn_one(event["features"], event["label"])
        pipeline, predictions, _ = learn(events)
        assert ours == [prediction.probability for prediction in predictions]
        assert model.fingerprint == fingerprint_of(pipeline)

    def test_it_takes_numpy_values_and_leaves_its_argument_alone(self):
        model, x = OnlineModel(ignore="b"), {0: np.float32(2), "v": np.array([1, 2]), "b": 1}
        x = ChainMap(x, {"d": Decimal("1.5")})
        model.learn_one(x, np.True_, np.int64(1))
        assert "b" in x
        assert model.fingerprint == model_of([{"0": 2, "v": [1, 2], "d": 1.5, "label": 1}])

    @pytest.mark.parametrize(("x", "y"), [({"a": np.inf}, 1), ({"a": object()}, 1), ({}, 2)])
    def test_bad_input_raises_and_changes_nothing(self, x, y):
        model = OnlineModel()
        with pytest.raises(BadEventError):
            model.learn_one({"fine": 1.0} | x, y)
        assert model.fingerprint == OnlineModel().fingerprint

    def test_several_outputs_go_by_name(self):
        model = OnlineModel(label=["click", "buy"])
        for _ in range(20):
            model.learn_one({"page": "a"}, {"click": 1, "buy": 0})
        assert model.predict_one({"page": "a"}) == {"click": True, "buy": False}

    def test_a_perceptron_claims_no_probability(self):
        with pytest.raises(NotImplementedError, match="score_one"):
            OnlineModel(model="perceptron").predict_proba_one({})

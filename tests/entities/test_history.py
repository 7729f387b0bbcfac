"""What a history is worth, that it is as of each event, and that it is state like any other."""

import random

import numpy as np
import pytest
import zstandard

from stream_logreg import OnlineModel
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import encode_events, state_digest
from tests.admin.support import challenged
from tests.entities.support import (
    FRAUDS,
    LABELLED,
    LATE,
    PAYMENTS,
    SPLIT,
    STREAM,
    events_counted,
    known,
    loss_of,
    said,
    served_logits,
    trained,
)
from tests.store.test_files import follow, restored
from tests.support import fingerprint_of, learn, records, settings


def test_with_no_setting_it_finds_the_entities_and_saves_much_of_the_loss():
    (ours, _), (plain, _) = trained(), trained(entity="none")
    entities = ours.model.entities
    assert (entities.fields, entities.layout.amounts) == (["card", "shop"], ["amount"])
    probabilities = said(ours, STREAM[SPLIT:])
    assert loss_of(probabilities) < 0.7 * loss_of(said(plain, STREAM[SPLIT:]))
    assert sum(probabilities.values()) == pytest.approx(
        len(FRAUDS & probabilities.keys()), rel=0.25
    )


@pytest.mark.parametrize("missing_label", ["negative", "drop"])
def test_labels_that_have_not_arrived_change_no_prediction(missing_label):
    def predictions(flipped_from_s):
        late = [
            {"id": each["id"], "time": each["time"] + 7230, "label": each["label"]}
            for each in LABELLED[:9000]
        ]
        for each in late:
            each["label"] ^= each["time"] >= flipped_from_s
        stream = sorted(PAYMENTS[:9000] + late, key=lambda each: each["time"])
        pipeline = Pipeline(settings(label_window="3h", missing_label=missing_label))
        return list(said(pipeline, stream).values())

    true, flipped = predictions(10**10), predictions(PAYMENTS[8000]["time"])
    assert true[:8001] == flipped[:8001]
    assert true[8001:8100] != flipped[8001:8100]


def test_a_positive_counts_when_it_is_reported_and_only_once():
    pipeline, time_s = trained()[0], STREAM[SPLIT]["time"]
    payment = {"id": "p", "time": time_s, "features": PAYMENTS[0]["features"]}
    report = {"id": "p", "time": time_s, "label": 1}
    logits, step = [], pipeline.model.step + 1
    for record in (payment, report, report):
        pipeline.step(records([record]))
        logits += served_logits(pipeline, [payment]).tolist()
    assert pipeline.model.step <= step
    assert logits[0] + 0.5 < logits[1] == logits[2]


def test_a_repeated_event_is_counted_once():
    pipeline, payment = trained()[0], next(each for each in STREAM[SPLIT:] if "features" in each)
    first, second, third = pipeline.step(records([payment] * 3)).predictions(0.5)
    assert first.probability != second.probability == third.probability


def test_an_outcome_has_the_probability_that_was_published():
    pipeline, earlier = trained()
    result = pipeline.step(records(STREAM[SPLIT:]))
    published = earlier | {each.id: each.probability for each in result.predictions(0.5)}
    assert len(outcomes := result.outcomes()) > 9000
    assert all(each.probability == published[each.id] for each in outcomes)


def test_a_served_answer_is_the_published_one_and_changes_nothing():
    pipeline = learn(LABELLED[:5000])[0]
    for event in PAYMENTS[5000:5020]:
        digest, answers = state_digest(pipeline), served_logits(pipeline, [event] * 2).tolist()
        assert state_digest(pipeline) == digest
        assert answers == pipeline.step(records([event])).published.forecasts.logits[0].tolist() * 2


def partly_labelled():
    return [each if each["id"] % 3 else each | {"label": None} for each in LABELLED[:2500]]


def two_outputs():
    """With some events that no label can find."""
    return [
        each | {"other": each.get("label", None if n % 5 else 0)} | ({} if n % 7 else {"id": None})
        for n, each in enumerate(STREAM[:2500])
    ]


@pytest.mark.parametrize(
    ("given", "stream"),
    [
        ({"max_entities": 150}, partly_labelled()),
        (LATE | {"max_pending": 300, "max_entities": 150}, STREAM[:2500]),
        ({"label_window": "2h", "label": ["label", "other"]}, two_outputs()),
        (LATE | {"negative_sample_rate": 0.5, "label": ["label", "other"]}, two_outputs()),
    ],
    ids=["some only scored", "a full join", "two outputs", "two outputs, sampled"],
)
def test_batches_restarts_and_followers_change_nothing(given, stream):
    whole, pieces = (challenged(Pipeline(settings(**given)), "c:ignore=shop") for _ in range(2))
    expected, found = said(whole, stream), {}
    follower, rng, first = restored(pieces), random.Random(0), 0
    while first < len(stream):
        count, pieces = rng.choice([1, 30, 400]), restored(pieces)
        result = pieces.step(records(stream[first : first + count]), reasons=count % 2)
        follow(follower, pieces, result)
        found |= {each.id: each.probability for each in result.predictions(0.5)}
        first += count
    assert whole.model.entities.fields == ["card", "shop"]
    assert whole.challengers["c"].model.entities.fields == ["card"]
    assert (found, state_digest(pieces)) == (expected, state_digest(whole))


def test_the_log_holds_no_value_of_an_event_that_was_only_scored():
    pipeline, event = learn(LABELLED[:300])[0], {"features": {"card": "4111-private", "note": "hi"}}
    body = zstandard.decompress(encode_events(pipeline.step(records([event])))[42:])
    assert b"sightings" in body
    assert b"private" not in body
    assert known(pipeline, card="4111-private")
    assert not encode_events(learn(LABELLED[:300], entity="none")[0].step(records([event])))


def test_an_absent_entity_counts_as_average():
    pipeline = learn(LABELLED[:20_000])[0]
    probes = [each["features"] for each in PAYMENTS[20_000:20_300]]
    usual, without = (
        served_logits(pipeline, [{"features": each | change} for each in probes]).mean()
        for change in ({}, {"card": None, "shop": None})
    )
    assert without == pytest.approx(usual, abs=0.5)


def test_a_value_is_one_entity_in_any_form():
    pipeline = learn(LABELLED[:2000])[0]
    assert all(known(pipeline, shop=each) for each in (1007, 1007.0, "1007", " 1007", ["1007"]))
    assert not any(
        known(pipeline, shop=each) for each in (7, "01007", 1007.5, ["1007.0"], "1.007e3")
    )


def test_a_flood_of_new_cards_fills_the_table_and_erases_no_active_one():
    """Between two of an active card's events come three times as many cards as the table holds."""
    pipeline = learn(LABELLED[:4000], max_entities=1000)[0]
    for first in range(0, 20_000, 5000):
        cards = (f"x{n}" if n % 10 else f"c{n // 10 % 300}" for n in range(first, first + 5000))
        pipeline.step(records({"card": each, "shop": 1000} for each in cards))
        assert all(875 <= count <= 1000 for count in pipeline.model.entities.counts.values())
    assert all(known(pipeline, card=f"c{number}") for number in range(300))
    assert (known(pipeline, card="x19999"), known(pipeline, card="x1")) == (True, False)
    assert (events_counted(pipeline) > 4).sum() >= 300


def test_cards_that_are_long_unused_give_way():
    pipeline = learn(LABELLED[:4000], max_entities=400)[0]
    pipeline.step(records({"card": f"new{number % 330}"} for number in range(30_000)))
    assert all(known(pipeline, card=f"new{number}") for number in range(330))


def test_the_python_model_has_it_too_and_predicting_changes_nothing():
    model, (pipeline, predictions, _) = (
        OnlineModel(),
        learn([{"features": each["features"], "label": each["label"]} for each in LABELLED[:1200]]),
    )
    probabilities = []
    for each in LABELLED[:1200]:
        if each["id"] % 100 == 0:
            model.reasons_one(each["features"])
        probabilities.append(model.predict_proba_one(each["features"])[True])
        model.learn_one(each["features"], each["label"])
    assert pipeline.model.entities.fields
    assert probabilities == [each.probability for each in predictions]
    assert model.fingerprint == fingerprint_of(pipeline)


def test_the_time_between_two_times_is_a_reading():
    random, events = np.random.default_rng(0), []
    for number, days in enumerate(random.exponential(10, 3000).tolist()):
        time_s, label = 1_700_000_000 + 900 * number, random.logistic() < np.log1p(days) * 2 - 4
        booked = str(np.datetime64(int(time_s - days * 86_400), "s"))
        events.append({"time": time_s, "booked": booked, "days": days, "label": bool(label)})

    def loss(ignored):
        pipeline, predictions, _ = learn(events, ignore=ignored)
        likelihoods = [p.probability if p.label else 1 - p.probability for p in predictions]
        return -np.log(likelihoods).mean(), map(str, pipeline.model.vocabulary.names())

    (ours, names), (told, _) = loss("days"), loss("booked")
    assert ours < 1.03 * told
    assert {"days from booked to time in [8, 11.3)"} < set(names)

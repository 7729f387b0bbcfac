"""Reasons, against the served weights taken before each event."""

import json
import random
from collections import Counter

import pytest

from stream_logreg.admin.change import challengers_of, with_challengers
from stream_logreg.events.batch import Batch
from stream_logreg.events.packed import CROSS_MARK, unpack
from stream_logreg.model.reasons import SHARED_BUCKETS
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.explain import explain, reasons_of
from tests.support import fingerprint_of, learn, model_of, records, settings, stream

SETUPS = [
    {},
    {"cross": ["colour:tags"], "label": ["label", "other"], "max_features": 60},
    {"cross": ["colour:tags"], "learning_rate": 0.1, "max_features": 12, "batch_size": 3},
    {"negative_sample_rate": 0.1, "prior": 0.2},
    {"model": "adaline"},
]


def varied(count):
    rng, events = random.Random(0), stream(count)
    for event in events:
        event["features"]["tags"] = rng.sample("aébcd", 2)
        event["other"] = int(("a" in event["features"]["tags"]) != (event["features"]["x"] > 0))
        event["label"] = event["label"] if rng.random() < 0.9 else None
    return events


def explained(events, count, batch=10**9, tracing="none", **given):
    pipeline, found, all_records = Pipeline(settings(**given)), [], records(events)
    for first in range(0, len(events), batch):
        result = pipeline.step(all_records[first : first + batch], tracing, reasons=count)
        found += result.published.explanations
    return pipeline, found


def shares_by_hand(model, event):
    """For each output, by field."""
    x = {}

    def note(vectors):
        x.update(zip(vectors.rows[1 : vectors.starts[1]] - 1, vectors.values[1:], strict=False))
        return model.learn(vectors)

    model.run(Batch.of(event), note)
    served, shares = model.served(), [Counter() for _ in range(model.outputs)]
    terms = [(slot, value * served.weights[slot]) for slot, value in x.items()]
    for slots, absent, new in served.fills:
        members = model.vocabulary.name(slots[0]).members
        if x.keys() & set(slots):
            terms.append((slots[0], -absent))
        elif all(unpack(event.features[0, 0]).get(each.field) for each in members):
            terms.append((slots[0], new - absent))
    for slot, term in terms:
        members = model.vocabulary.name(int(slot)).members
        joined = [SHARED_BUCKETS if type(each.field) is int else each.field for each in members]
        for field in (fields := CROSS_MARK.join(joined).split(CROSS_MARK)):
            for own, logit in zip(shares, term, strict=True):
                own[field] += logit / len(fields)
    return [{field: share for field, share in own.items() if share} for own in shares]


@pytest.mark.parametrize("given", SETUPS)
def test_they_are_of_the_weights_before_the_event_and_add_up_to_its_logit(given):
    events = varied(330)
    pipeline, outputs = learn(events[:300], **given)[0], len(given.get("label", "1"))
    found = iter(explained(events, 99, **given)[1][300 * outputs :])
    for record in records(events[300:]):
        event, model = pipeline.parser.parse_to_score([record.value]).events, pipeline.model
        expected, intercepts = shares_by_hand(model, event), model.served().intercepts
        [logits] = pipeline.step(records([record.value])).published.forecasts.logits
        for shares, intercept, logit in zip(expected, intercepts, logits, strict=True):
            reasons, own_intercept = next(found)
            assert {each.field: each.share for each in reasons} == pytest.approx(shares, abs=1e-12)
            assert own_intercept == pytest.approx(intercept, abs=1e-12)
            assert intercept + sum(each.share for each in reasons) == pytest.approx(logit)


@pytest.mark.parametrize("given", SETUPS[:3])
def test_they_change_nothing_and_do_not_depend_on_batches_or_the_river_check(given):
    events = varied(330)
    pipeline, whole = explained(events, 99, **given)
    assert fingerprint_of(pipeline) == model_of(events, **given)
    assert explained(events, 99, 7, "sample", **given)[1] == whole
    for few, every in zip(explained(events, 2, **given)[1], whole, strict=True):
        largest = sorted(every.reasons, key=lambda each: -abs(each.share))
        assert few == (largest[:2], every.intercept)


def test_a_challenger_changes_none():
    events, challengers = varied(330), challengers_of(["other:l2=0.1"])
    live = with_challengers(Pipeline(settings()), challengers, 0).pipeline
    assert live.step(records(events), reasons=99).published.explanations == explained(events, 99)[1]


def test_an_event_may_have_thousands_of_fields():
    events = [{f"f{n}": 1 for n in range(3000)} | {"label": 1}] * 2
    reasons, _ = explained(events, 5000, learning_rate=0.5, scale=False)[1][1]
    assert {each.field: each.share for each in reasons} == {f"f{n}": 0.25 for n in range(3000)}


def test_inspect_and_the_api_give_the_same_shares():
    *events, last = varied(301)
    pipeline, text = learn(events, **SETUPS[1])[0], json.dumps(last).encode()
    expected = explained([*events, last], 99, **SETUPS[1])[1][-2:]
    own = reasons_of(pipeline.model, pipeline.parser.parse_to_score([text]).events.features[0, 0])
    assert own == expected
    terms = explain(pipeline, text)["terms"]
    for output, (reasons, intercept) in zip(pipeline.outputs, expected, strict=True):
        shown = sorted(
            each["logit"] for each in terms if each["output"] == output and each["logit"]
        )
        assert shown == pytest.approx(sorted([intercept, *(each.share for each in reasons)]))

"""A late label's weight is its event's, and 0 withdraws the event."""

import random

import numpy as np
import pytest

from stream_logreg.model.layout import NEGATIVE_WEIGHT, POSITIVE_WEIGHT
from tests.join.support import START, Learning, between, in_order, is_label, with_ads
from tests.join.test_join import Run, event, label, ticks

LATER = ticks(60, 130)


@pytest.mark.parametrize("policy", ["drop", "negative"])
@pytest.mark.parametrize(
    ("given", "name", "beside"),
    [
        ({}, "weight", {}),
        ({}, "weight", {"why": "blocked"}),
        ({"weight": "w"}, "w", {}),
        ({"labels_topic": "labels"}, "weight", {"why": "blocked"}),
    ],
)
def test_it_counts_wherever_the_label_comes(policy, given, name, beside):
    stream = [event(each, 0, **{name: 3}) for each in "abc"]
    stream += [label("a", 1) | {name: 0} | beside, label("b", 1) | {name: "2.5"} | beside]
    stream += [label("d", 2) | {name: 5} | beside, event("d", 2)]
    run = Run([*stream, label("c", 2) | beside, *LATER], True, missing_label=policy, **given)
    weights = dict(zip([name for name, _ in run.learned], run.weights, strict=True))
    assert weights == {"b": 2.5, "c": 3, "d": 5}
    assert run.counts["withdrawn"] == 1


def test_a_reversed_chargeback_is_withdrawn_until_a_label_gives_it_a_weight_again():
    stream = [event("a", 0), event("b", 0), label("a", 1), label("b", 1)]
    stream += [label(each, 5, 0) | {"weight": 0} for each in "ab"]
    stream += [label("a", 6), label("b", 6) | {"weight": 1}, *LATER]
    assert Run(stream, missing_label="negative").learned == [("b", 1)]


@pytest.mark.parametrize("given", [{}, {"weight": "weight"}, {"labels_topic": "labels"}])
def test_a_withdrawal_needs_no_label(given):
    stream = [event("a", 0), event("b", 0), {"id": "a", "time": START + 1, "weight": 0}, *LATER]
    run = Run([*stream, label("other", 130)], True, missing_label="negative", **given)
    assert (run.learned, run.counts["withdrawn"], run.rejected) == ([("b", 0)], 1, [])


def test_a_flat_feature_called_weight_is_none_when_its_event_is_sent_again():
    patient = {"id": "a", "time": START, "age": 50, "weight": 80}
    assert Run([patient, patient | {"label": 1}]).weights.tolist() == [1]
    assert Run([event("a", 0), label("a", 1) | {"weight": 0}], weight="none").learned == [("a", 1)]


def test_a_label_with_a_bad_weight_is_rejected():
    assert Run([event("a", 0), label("a", 1) | {"weight": -1}]).rejected == ["bad_weight"]


@pytest.mark.parametrize("after_s", [1, 400])
def test_blocked_payments_are_not_learned_as_honest_even_if_that_is_said_late(after_s):
    """Four in five of the risky ad's views are withdrawn, and could have had no click."""
    stream, rng = (
        with_ads(16_000, lambda ad, _: 0.05 if ad else 0.6, lambda *_: 30),
        random.Random(0),
    )
    risky = [each for each in stream if each.get("features") == {"ad": "a0"}]
    blocked = {each["id"]: each["time"] for each in risky if rng.random() < 0.8}
    stream = [each for each in stream if not (is_label(each) and each["id"] in blocked)]
    stream += [
        {"id": n, "time": at + after_s, "label": 0, "weight": 0} for n, at in blocked.items()
    ]
    run = Learning(ignore="time", entity="none").read(between(in_order(stream), 0, 16_000))
    assert not run.learned.keys() & blocked.keys()
    said = np.take(run.probabilities, [each["id"] for each in risky[-500:]])
    assert said.mean() == pytest.approx(0.6, abs=0.12)


def test_shares_that_were_learned_are_learned_again_at_the_new_weight():
    stream = with_ads(2000, lambda *_: 0.3, lambda _, rng: rng.choice([1, 200]))
    stream = [each | {"weight": 3} if is_label(each) else each for each in stream]
    end = [{"time": START + at, "features": {}} for at in range(2000, 3000, 5)]
    run = Learning(learning_rate=0.01, learn_early=True).read(in_order(stream + end))
    clicks = sum(map(is_label, stream))
    totals = run.pipeline.model.parameters.totals[0, [POSITIVE_WEIGHT, NEGATIVE_WEIGHT]]
    assert totals == pytest.approx([3 * clicks, 2000 - clicks])

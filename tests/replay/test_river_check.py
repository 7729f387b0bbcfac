"""The check against river passes right updates, on any data, and fails wrong ones."""

import numpy as np
import pytest

from stream_logreg.model import trace
from stream_logreg.replay.river_check import TOLERANCE, RiverCheck
from tests.model.support import (
    each_setup,
    examples_of,
    model_with,
    ragged_stream,
    relabelled,
    saved,
)

every_twin = each_setup(
    [
        {},
        {"prior": 0.1, "negative_sample_rate": 0.5, "l2": 0.01},
        {"learning_rate": 0.1, "l2": 0.01, "prior": 0.2},
        {"optimizer": "adagrad", "l2": 0.01},
        {"model": "perceptron"},
        {"model": "perceptron", "optimizer": "adagrad"},
        {"model": "adaline", "optimizer": "sgd"},
        {"model": "adaline", "optimizer": "adagrad"},
    ]
)
both_forms = pytest.mark.parametrize("tracing", ["all", "sample"])
STREAM = ragged_stream(late=True)


def run(check, model, examples, tracing="all"):
    tracer = trace.Tracer(model, tracing)
    forecasts = tracer.learn(model.scaled(examples))
    check.add(tracer.traces)
    return forecasts


@every_twin
@both_forms
def test_it_agrees_and_changes_nothing(setup, tracing):
    plain, model = model_with(2, **setup), model_with(2, **setup)
    check = RiverCheck(model)
    for _ in range(2):
        forecasts = run(check, model, STREAM, tracing)
        for ours, expected in zip(forecasts, plain.process(STREAM), strict=True):
            assert np.array_equal(ours, expected)
    assert saved(model) == saved(plain)
    assert check.checked == (240 if tracing == "all" else 2 * trace.SAMPLE_ROWS)
    assert check.largest_difference < 1e-12


@each_setup(
    [
        {},
        {"learning_rate": 1e6},
        {"learning_rate": 1.25, "l2": 0.5},
        {"optimizer": "adagrad", "learning_rate": 100.0, "l2": 0.1},
        {"model": "perceptron"},
    ]
)
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("largest", [2, 20])
def test_rounding_alone_never_fails_it(setup, scale, largest):
    random = np.random.default_rng(0)
    numbers = random.choice([-1, 1], (300, 8)) * 10 ** random.uniform(-3, largest, (300, 8))
    weights = 10 ** random.uniform(-3, min(largest, 9), 300)
    check = RiverCheck(model := model_with(scale=scale, **setup))
    run(check, model, examples_of(numbers, random.random(300) < 0.5, weights=weights))
    assert check.largest_difference < 1e-12


def wrong_rate(model):
    lanes = model.plan.lanes.copy()
    lanes["rate"] *= 1.001
    lanes.flags.writeable = False
    model.plan = model.plan._replace(lanes=lanes)


def wrong_penalty(model):
    model.plan = model.plan._replace(l2=model.plan.l2 + 0.001)


def wrong_loss(model):
    model.plan = model.plan._replace(model=(model.plan.model + 1) % 3)


@every_twin
@both_forms
@pytest.mark.parametrize("plant", [wrong_rate, wrong_penalty, wrong_loss])
def test_a_planted_error_in_the_update_is_caught(setup, tracing, plant):
    model = model_with(2, **setup)
    model.process(STREAM)
    check = RiverCheck(model)
    plant(model)
    # With its labels flipped, the stream makes even a perceptron take steps.
    run(check, model, relabelled(STREAM, labels=1 - STREAM.lessons.labels), tracing)
    assert check.largest_difference > TOLERANCE


@both_forms
def test_a_planted_error_in_the_published_logit_is_caught(tracing):
    model = model_with(2)
    honest = model.learn

    def process(examples, *more):
        forecasts = honest(examples, *more)
        return forecasts._replace(logits=forecasts.logits + 1e-6)

    model.learn = process
    check = RiverCheck(model)
    run(check, model, STREAM, tracing)
    assert check.largest_difference > TOLERANCE


@each_setup([{"optimizer": "ftrl"}, {"l1": 0.1}, {"batch_size": 2}, {"model": "adaline"}])
def test_it_says_when_river_has_no_twin(setup):
    assert not RiverCheck(model_with(**setup)).twins
    assert RiverCheck(model_with()).twins

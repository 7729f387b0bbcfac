"""The checks that every model passes with every optimizer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logreg.config.model import LearningSettings
from stream_logreg.errors import FatalError, SettingError
from tests.model.support import (
    cut,
    each_setup,
    examples_of,
    is_finite,
    logistic_stream,
    model_with,
    ragged_stream,
    restored,
    rows_of,
    saved,
    unlabelled,
)

MODELS = ("logistic", "perceptron", "adaline")
every_setup = each_setup(
    [
        *(
            {"model": model, "optimizer": optimizer, "batch_size": batch_size}
            for model in MODELS
            for optimizer in ("auto", "sgd", "adagrad", "ftrl")
            for batch_size in (1, 7)
        ),
        {"scale": False},
        {"l1": 0.001, "l2": 0.01},
        {"prior": 0.1, "negative_sample_rate": 0.8},
        {"optimizer": "ftrl", "l1": 0.5, "l2": 0.1},
    ]
)
STREAM = ragged_stream(late=True)


@every_setup
@settings(max_examples=10)
@given(cuts=st.sets(st.integers(0, 120)))
def test_batches_may_be_cut_anywhere(setup, cuts):
    whole, pieces = model_with(2, **setup), model_with(2, **setup)
    expected = whole.process(STREAM)
    edges = [0, *sorted(cuts), 120]
    parts = [pieces.process(cut(STREAM, *edges[at : at + 2])) for at in range(len(edges) - 1)]
    for column, wanted in zip(zip(*parts, strict=True), expected, strict=True):
        assert np.array_equal(np.concatenate(column), wanted)
    assert saved(pieces) == saved(whole)


@every_setup
def test_a_restart_before_every_event_changes_nothing(setup):
    unbroken, restarted = model_with(2, **setup), model_with(2, **setup)
    for row in range(120):
        restarted, event = restored(restarted), cut(STREAM, row, row + 1)
        assert np.array_equal(restarted.process(event).logits, unbroken.process(event).logits)
        assert saved(restarted) == saved(unbroken)


@every_setup
def test_predicting_changes_nothing_and_says_what_learning_would(setup):
    model, stream = model_with(2, **setup), ragged_stream()
    model.process(cut(stream, 0, 100))
    before = saved(model).parameters
    model.process(examples_of([[2e5] * 500], [[np.nan] * 2], tickets=[3]))
    predicted = model.process(unlabelled(cut(stream, 100)))
    assert saved(model).parameters == before
    assert np.array_equal(predicted.logits[0], model.process(cut(stream, 100)).logits[0])


@every_setup
def test_a_late_label_gets_the_verdict_that_was_published(setup):
    for column in model_with(2, **setup).process(STREAM):
        assert np.array_equal(column[5::10], column[0::10])


@every_setup
@pytest.mark.parametrize("learned", [0, 3, 100])
def test_the_served_model_scores_alike(setup, learned):
    model, stream = model_with(2, **setup), ragged_stream()
    model.process(cut(stream, 0, learned))
    served, rest = model.served(), unlabelled(cut(stream, learned))
    for row, logits in zip(rows_of(rest), model.process(rest).logits, strict=True):
        expected = served.intercepts.copy()
        for slot in row.keys() & range(len(served.weights)):
            scaled = (row[slot] - served.centers[slot]) * served.factors[slot]
            value = np.clip(scaled, -served.limit, served.limit) if slot < 4 else 1
            expected += served.weights[slot] * value
        assert logits == pytest.approx(expected, abs=1e-9)


@every_setup
def test_the_order_of_features_is_irrelevant(setup):
    numbers, labels = logistic_stream(100)
    forward = model_with(**setup).process(examples_of(numbers, labels))
    backward = model_with(**setup).process(examples_of(numbers[:, ::-1], labels))
    assert forward.logits == pytest.approx(backward.logits, abs=1e-9)


@every_setup
def test_an_output_without_labels_is_left_alone(setup):
    numbers, labels = logistic_stream(100)
    pair = examples_of(numbers, np.column_stack([np.full(100, np.nan), labels]))
    logits = model_with(2, **setup).process(pair).logits
    assert np.ptp(logits[:, 0]) == 0
    assert np.array_equal(
        logits[:, 1:], model_with(**setup).process(examples_of(numbers, labels)).logits
    )


@every_setup
def test_it_learns(setup):
    numbers, labels = logistic_stream(3000, weights=(8.0, -4.0, 2.0))
    logits = model_with(**setup).process(examples_of(numbers, labels)).logits
    assert np.mean((logits[2000:, 0] > 0) == labels[2000:]) > 0.85


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("batch_size", [1, 7])
def test_no_default_overflows_on_the_wildest_valid_events(model, scale, batch_size):
    for seed in range(20):
        random = np.random.default_rng(seed)
        sizes = [0, 5e-324, 1e-160, 1e-8, 1, 1e8, 1e20][random.integers(7) :]
        numbers = random.choice(sizes, (1000, 4)) * random.choice([1, -1, np.nan], (1000, 4))
        weights = random.choice([5e-324, 1e-9, 1, 1e9][random.integers(4) :], 1000)
        learner = model_with(model=model, scale=scale, batch_size=batch_size)
        learner.process(examples_of(numbers, random.random(1000) < 0.3, weights=weights))
        assert is_finite(learner)


def test_divergence_is_fatal_and_names_its_cure():
    numbers, labels = logistic_stream(500)
    model = model_with(model="adaline", learning_rate=1.0, scale=False)
    with pytest.raises(FatalError, match="drop --no-scale, lower --learning-rate"):
        model.process(examples_of(numbers * 100, labels))


@each_setup(
    [
        {"model": "adaline", "negative_sample_rate": 0.5},
        {"model": "perceptron", "prior": 0.1},
        {"learning_rate": 0.5, "l2": 3.0},
        {"l2": 3.0},
    ]
)
def test_a_meaningless_combination_is_refused(setup):
    with pytest.raises(SettingError, match=list(setup)[-1].replace("_", "-")):
        LearningSettings(**setup)

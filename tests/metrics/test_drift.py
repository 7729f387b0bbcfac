"""The drift signal fires once when the loss worsens, and at no other time."""

import numpy as np
import pytest

from stream_logreg.config.model import LearningSettings
from stream_logreg.metrics.drift import Drift
from tests.model.support import cut, each_setup, examples_of, logistic_stream, model_with


def run(numbers, labels, batch=10**9, **setup):
    examples, model = examples_of(numbers, labels), model_with(**setup)
    drift, alarms, logits = Drift(model.settings), [], []
    for start in range(0, len(labels), batch):
        part = cut(examples, start, start + batch)
        forecasts = model.process(part)
        alarms += forecasts.steps[drift.add(part.lessons.labels, forecasts.logits)].tolist()
        logits.append(forecasts.logits[:, 0])
    return alarms, np.concatenate(logits)


@each_setup([{}, {"learning_rate": 0.01}, {"model": "adaline"}])
@pytest.mark.parametrize("weights", [(2.0, -1.0, 0.5), (3.0, -2.0), (100.0,), (1.0,) * 20])
@pytest.mark.parametrize("seed", range(5))
def test_a_flipped_concept_flips_the_predictions_and_raises_one_alarm(setup, weights, seed):
    numbers, labels = logistic_stream(10_000, weights, seed=seed)
    labels[5000:] = 1 - labels[5000:]
    alarms, logits = run(numbers, labels, **setup)
    agrees = (logits > 0) == (numbers @ weights > 0)
    assert agrees[4000:5000].mean() > 0.85
    assert agrees[9000:].mean() < 0.15
    assert len(alarms) == 1
    assert 5000 < alarms[0] < 5500


@pytest.mark.parametrize("intercept", [0.0, -5.0, -9.5])
@pytest.mark.parametrize("seed", range(3))
def test_a_steady_stream_raises_none(intercept, seed):
    assert run(*logistic_stream(200_000, intercept=intercept, seed=seed))[0] == []


def test_a_loss_that_improves_raises_none():
    numbers, labels = logistic_stream(10_000)
    labels[5000:] = numbers[5000:] @ [2, -1, 0.5] > 0
    assert run(numbers, labels)[0] == []


def test_a_slight_but_lasting_rise_is_found():
    numbers, labels = logistic_stream(30_000)
    noisy = np.arange(20_000, 30_000, 6)
    labels[noisy] = 1 - labels[noisy]
    (alarm,), _ = run(numbers, labels)
    assert 20_000 < alarm < 23_000


def test_batches_may_be_cut_anywhere_and_absent_labels_are_skipped():
    numbers, labels = logistic_stream(3000, (5.0,))
    labels[2000:] = 1 - labels[2000:]
    alarms = run(numbers, labels)[0]
    padded = np.column_stack([labels, labels * np.nan]).ravel()
    assert alarms
    assert run(numbers.repeat(2, axis=0), padded, batch=7)[0] == alarms


def test_one_wild_prediction_raises_none():
    logits = np.full((2000, 1), -9.0)
    logits[1500] = 1e30
    assert Drift(LearningSettings()).add(np.zeros((2000, 1)), logits).size == 0

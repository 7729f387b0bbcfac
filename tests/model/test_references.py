"""Each learner against an independent reference: river, a paper, calculus or scikit-learn."""

import itertools
import math
from collections import defaultdict

import numpy as np
import polars
import pytest
from river import datasets, linear_model, optim
from sklearn.linear_model import LogisticRegression

from stream_logreg.model.ieee import probabilities
from tests.model.support import (
    examples_of,
    logistic_stream,
    losses,
    model_with,
    ragged_stream,
    rows_of,
)

TWINS = {
    "sgd": (
        {"learning_rate": 0.05},
        lambda: linear_model.LogisticRegression(optim.SGD(0.05), intercept_lr=0.05),
    ),
    "sgd with l2": (
        {"learning_rate": 0.05, "l2": 0.1},
        lambda: linear_model.LogisticRegression(optim.SGD(0.05), intercept_lr=0.05, l2=0.1),
    ),
    "adagrad with l2": (
        {"optimizer": "adagrad", "l2": 0.01},
        lambda: linear_model.LogisticRegression(optim.AdaGrad(0.1), intercept_lr=0.1, l2=0.01),
    ),
    "perceptron": ({"model": "perceptron"}, linear_model.Perceptron),
    "adaline": (
        {"model": "adaline", "learning_rate": 0.02},
        lambda: linear_model.LinearRegression(optim.SGD(0.01), intercept_lr=0.01),
    ),
}


def dense(stream, count):
    features, labels = zip(*itertools.islice(stream, count), strict=True)
    return np.array([list(row.values()) for row in features], float), labels


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("stream", ["phishing", "ragged"])
def test_a_whole_run_equals_river(name, stream):
    setup, make_twin = TWINS[name]
    examples = (
        examples_of(*dense(datasets.Phishing(), 1250))
        if stream == "phishing"
        else ragged_stream(500, outputs=1)
    )
    twin, expected = make_twin(), []
    for row, label, weight in zip(
        rows_of(examples), examples.lessons.labels[:, 0], examples.lessons.weights, strict=True
    ):
        expected.append(twin.intercept + sum(twin.weights.get(slot, 0) * row[slot] for slot in row))
        if not math.isnan(label):
            twin.learn_one(row, 2 * label - 1 if name == "adaline" else label == 1, weight)

    logits = model_with(scale=False, **setup).process(examples).logits[:, 0]
    assert logits == pytest.approx(expected, abs=1e-9)


def test_several_outputs_equal_one_river_model_for_each_label_of_yeast():
    numbers, labels = dense(datasets.Yeast(), 2417)
    labels = np.array([list(row.values()) for row in labels], float)
    labels[np.random.default_rng(0).random(labels.shape) < 0.1] = np.nan
    examples = examples_of(numbers, labels)
    ours = probabilities(model_with(14, learning_rate=0.05, scale=False).process(examples).logits)

    rows = list(rows_of(examples))
    for output in range(14):
        twin, expected = TWINS["sgd"][1](), []
        for row, label in zip(rows, labels[:, output].tolist(), strict=True):
            expected.append(twin.predict_proba_one(row)[True])
            if not math.isnan(label):
                twin.learn_one(row, label == 1)
        assert np.abs(ours[:, output] - expected).max() < 1e-9


def test_ftrl_is_algorithm_1_of_mcmahan_et_al():
    alpha, beta, l1, l2 = 0.3, 1.0, 0.8, 0.5
    examples = ragged_stream(400, outputs=1)
    sums, squares, expected = defaultdict(float), defaultdict(float), []

    def weight_of(slot):
        lambda1, lambda2 = (0, 0) if slot == "intercept" else (l1, l2)
        if abs(sums[slot]) <= lambda1:
            return 0.0
        divisor = (beta + math.sqrt(squares[slot])) / alpha + lambda2
        return -(sums[slot] - math.copysign(lambda1, sums[slot])) / divisor

    for row, label, importance in zip(
        rows_of(examples), examples.lessons.labels[:, 0], examples.lessons.weights, strict=True
    ):
        row["intercept"] = 1.0
        weights = {slot: weight_of(slot) for slot in row}
        expected.append(sum(weights[slot] * row[slot] for slot in row))
        for slot in () if math.isnan(label) else row:
            gradient = importance * (1 / (1 + math.exp(-expected[-1])) - label) * row[slot]
            sigma = (math.sqrt(squares[slot] + gradient**2) - math.sqrt(squares[slot])) / alpha
            sums[slot] += gradient - sigma * weights[slot]
            squares[slot] += gradient**2

    model = model_with(optimizer="ftrl", learning_rate=alpha, l1=l1, l2=l2, scale=False)
    assert model.process(examples).logits[:, 0] == pytest.approx(expected, abs=1e-9)
    assert 5 < np.count_nonzero(model.served().weights == 0) < 40


def test_l1_is_a_soft_threshold_after_the_step():
    numbers, labels = logistic_stream(300, weights=(2.0, 0.0, 0.0))
    weights, intercept = np.zeros(3), 0.0
    for row, label in zip(numbers, labels, strict=True):
        error = 1 / (1 + math.exp(-row @ weights - intercept)) - label
        weights, intercept = weights - 0.05 * error * row, intercept - 0.05 * error
        weights = np.sign(weights) * np.maximum(np.abs(weights) - 0.05 * 0.1, 0)
    model = model_with(learning_rate=0.05, l1=0.1, scale=False)
    model.process(examples_of(numbers, labels))
    assert model.served().weights[:, 0] == pytest.approx(weights, abs=1e-9)


@pytest.mark.parametrize("name", ["sgd with l2", "adagrad with l2", "perceptron", "adaline"])
def test_a_mini_batch_equals_learn_many(name):
    setup, make_twin = TWINS[name]
    numbers, labels = logistic_stream(100)
    model, twin = model_with(scale=False, batch_size=16, **setup), make_twin()
    model.process(examples_of(numbers, labels))
    model.finish_batch()

    targets = 2 * labels - 1 if name == "adaline" else labels
    for start in range(0, 100, 16):
        batch = slice(start, start + 16)
        twin.learn_many(polars.DataFrame(numbers[batch]), polars.Series(targets[batch]))
    served = model.served()
    assert served.weights[:, 0] == pytest.approx(list(twin.weights.values()), abs=1e-9)
    assert served.intercepts[0] == pytest.approx(twin.intercept, abs=1e-9)


def test_a_mini_batch_averages_over_the_events_that_have_each_label():
    model = model_with(2, learning_rate=1.0, scale=False, batch_size=2)
    model.process(examples_of([[2.0], [6.0]], [[1, 1], [1, np.nan]]))
    assert model.served().weights.tolist() == [[(0.5 * 2 + 0.5 * 6) / 2, 0.5 * 2]]


@pytest.mark.parametrize("kind", ["logistic", "perceptron", "adaline"])
@pytest.mark.parametrize("label", [0.0, 1.0])
def test_a_step_is_minus_the_finite_difference_of_the_loss(kind, label):
    model = model_with(model=kind, learning_rate=0.01, scale=False)
    model.process(examples_of(*logistic_stream(50)))
    row, importance = np.array([0.7, -1.3, 0.4]), 1.5

    def parameters():
        return np.append(model.served().weights, model.served().intercepts)

    def loss_at(point):
        return importance * losses(model.settings, np.array(label), point @ np.append(row, 1))

    before = parameters()
    model.process(examples_of([row], [label], weights=[importance]))
    slopes = [
        (loss_at(before + nudge) - loss_at(before - nudge)) / 2e-6 for nudge in np.eye(4) * 1e-6
    ]
    assert (before - parameters()) / 0.01 == pytest.approx(slopes, abs=1e-7)


@pytest.mark.parametrize(("l1", "l2"), [(0.0, 0.01), (0.08, 0.0)])
def test_full_batch_descent_reaches_the_optimum_of_scikit_learn(l1, l2):
    numbers, labels = logistic_stream(200, intercept=-1.0)
    model = model_with(learning_rate=1.0, l1=l1, l2=l2, scale=False, batch_size=200)
    for _ in range(1000):
        model.process(examples_of(numbers, labels))
    best = LogisticRegression(
        C=1 / (200 * (l1 + l2)), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-12, max_iter=10_000
    ).fit(numbers, labels)
    assert model.served().weights[:, 0] == pytest.approx(best.coef_[0], abs=1e-6)
    assert model.served().intercepts == pytest.approx(best.intercept_, abs=1e-6)

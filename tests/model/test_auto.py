"""The default needs no tuning, on the kinds of stream that defeat a fixed learning rate.
Nor does `auto` where nothing is derived."""

import functools
import math
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from stream_logreg.config.model import EventSettings, LearningSettings
from stream_logreg.events.packed import pack
from stream_logreg.metrics.scores import Scores
from stream_logreg.model.bayes import NEWTON_TOLERANCE, implicit_error
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.layout import LOGISTIC
from stream_logreg.model.model import Model
from tests import support
from tests.model import synthetic
from tests.model.support import examples_of, log_loss, logistic_stream, relabelled, rows_of
from tests.support import batch_of, learn

GRID = [
    *({"learning_rate": rate} for rate in (0.003, 0.01, 0.03, 0.1, 0.3)),
    *({"optimizer": "adagrad", "learning_rate": rate} for rate in (0.03, 0.1, 0.3, 1.0)),
]


class Learner:
    """A model that gets examples as events, so that it can derive from them."""

    def __init__(self, derive, **given):
        self.model = Model(LearningSettings(**given), EventSettings(derive=derive))
        self.settings = self.model.settings

    def process(self, examples):
        packed = [pack({str(slot): x for slot, x in row.items()}) for row in rows_of(examples)]
        batch = replace(batch_of(packed, examples.lessons.labels), weights=examples.lessons.weights)
        return self.model.run(batch, self.model.learn)[0]


@pytest.fixture(params=[None, False], ids=["default", "as given"])
def model_with(request):
    return functools.partial(Learner, request.param)


def seeds(count):
    return [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(1, count))]


def loss_over_best_of_grid(events):
    auto, *tuned = (
        support.log_loss(list(map(structs.asdict, learn(events, **setup)[1])))
        for setup in [{}, *GRID]
    )
    return auto / min(tuned)


@pytest.mark.parametrize("seed", seeds(3))
def test_it_beats_every_tuned_rate_on_dense_features_with_rare_positives(seed):
    assert loss_over_best_of_grid(synthetic.rare_dense(seed)) < 0.9


@pytest.mark.parametrize("seed", seeds(2))
def test_it_beats_every_tuned_rate_on_tf_idf(seed):
    assert loss_over_best_of_grid(synthetic.tf_idf(seed)) < 1


@pytest.mark.parametrize("seed", seeds(3))
def test_at_one_positive_in_a_thousand_it_leads_early_and_is_calibrated(model_with, seed):
    numbers, labels = logistic_stream(100_000, [0.8] * 5 + [0.0] * 15, intercept=-8.5, seed=seed)
    assert 0.0007 < labels.mean() < 0.0013
    examples, model = examples_of(numbers, labels), model_with()
    forecasts, scores = model.process(examples), Scores(model.settings, 1)
    scores.add(examples.lessons.labels, examples.lessons.weights, forecasts)

    early = slice(20_000)  # some twenty positives
    baseline = log_loss(labels[early], forecasts.baseline_logits[early])
    assert log_loss(labels[early], forecasts.logits[early]) < baseline
    assert 0.85 < scores.summary().calibration < 1.15
    assert scores.summary().auc == pytest.approx(roc_auc_score(labels, forecasts.logits), abs=0.005)


def test_on_a_steady_stream_it_comes_close_to_the_true_model(model_with):
    numbers, labels = logistic_stream(50_000, intercept=-1.0)
    logits = model_with().process(examples_of(numbers, labels)).logits
    assert log_loss(labels, logits) < 1.005 * log_loss(labels, numbers @ [2, -1, 0.5] - 1)


def test_features_that_say_nothing_cost_little(model_with):
    numbers, labels = logistic_stream(3000, [0.0] * 100, intercept=-2.0)
    forecasts = model_with().process(examples_of(numbers, labels))
    assert log_loss(labels, forecasts.logits) < 1.02 * log_loss(labels, forecasts.baseline_logits)


def test_late_labels_do_not_reward_a_lane_for_runs_that_it_cannot_use(model_with):
    """Labels come in runs of 20 on average. They can be followed at once, but not 200 late."""
    count, delay = 50_000, 200
    labels = np.cumsum(np.random.default_rng(0).random(count) < 0.05) % 2
    prompt_logits = model_with().process(examples_of(np.zeros((count, 0)), labels)).logits
    assert log_loss(labels, prompt_logits) < 0.5

    order = np.argsort(np.append(np.arange(count), np.arange(count) + delay), kind="stable")
    late_labels = np.append(np.full(count, np.nan), labels)[order]
    late = examples_of(np.zeros((2 * count, 0)), late_labels, tickets=order % count)
    late_logits = model_with().process(late).logits[order >= count]
    assert log_loss(labels[count // 2 :], late_logits[count // 2 :]) < 1.02 * math.log(2)

    # Without tickets, each lane is judged by what it says when the label comes.
    ticketless = relabelled(late, tickets=np.full(2 * count, -1))
    assert log_loss(labels, model_with().process(ticketless).logits[order < count]) > 1


def test_lane_shares_add_up_to_one():
    shares = learn(support.stream(500))[0].model.lane_shares()
    assert list(shares) == ["sgd", "cautious", "bold", "tracking", "sparse", "wide"]
    assert sum(shares.values()) == pytest.approx(1)
    assert learn([], learning_rate=0.1)[0].model.lane_shares() == {"sgd": 1.0}


def test_weights_count_but_their_unit_does_not(model_with):
    numbers, labels = logistic_stream(20_000, weights=(0.0,))
    weights = 1 + 2 * labels
    ones, thousands = (
        model_with().process(examples_of(numbers, labels, weights=weights * unit)).logits
        for unit in (1, 1000)
    )
    assert ones == pytest.approx(thousands, abs=1e-6)
    assert probabilities(ones[10_000:]).mean() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("optimizer", ["auto", "sgd", "adagrad", "ftrl"])
@pytest.mark.parametrize("kept", [1.0, 0.1])
def test_the_first_prediction_is_the_prior(model_with, optimizer, kept):
    model = model_with(optimizer=optimizer, prior=0.02, negative_sample_rate=kept)
    forecasts = model.process(examples_of([[3.0]], [1]))
    assert probabilities(forecasts.logits) == pytest.approx(0.02)
    assert probabilities(forecasts.baseline_logits) == pytest.approx(0.02)


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_sampled_negatives_give_the_probabilities_and_scores_of_the_whole_stream(
    model_with, optimizer
):
    numbers, labels = logistic_stream(200_000, intercept=-5.0)
    kept = (labels == 1) | (np.random.default_rng(1).random(len(labels)) < 0.1)
    sample = examples_of(numbers[kept], labels[kept])
    model = model_with(optimizer=optimizer, negative_sample_rate=0.1)
    scores = Scores(model.settings, 1)
    scores.add(sample.lessons.labels, sample.lessons.weights, model.process(sample))

    logits = model.process(examples_of(numbers, labels * np.nan)).logits
    assert probabilities(logits).mean() == pytest.approx(labels.mean(), rel=0.1)
    assert scores.summary().positive_rate == pytest.approx(labels.mean(), rel=0.03)
    assert scores.summary().loss == pytest.approx(log_loss(labels, logits), rel=0.05)


@pytest.mark.parametrize("variance", [1e-6, 0.01, 0.3, 1, 3, 10, 30, 100, 1000])
def test_the_implicit_step_lands_where_its_own_gradient_was_taken(variance):
    def excess(move, logit):
        return move - variance * expit(-logit - move)

    for logit in range(-30, 31, 2):
        error, _ = implicit_error(LOGISTIC, logit, 1.0, variance)
        exact = brentq(excess, 0, variance, logit)
        assert -error * variance == pytest.approx(exact, abs=0.15)


def test_what_the_implicit_step_leaves_is_within_the_square_of_its_tolerance():
    rng = np.random.default_rng(0)
    for logit, variance in zip(
        rng.uniform(-30, 30, 2000), 10 ** rng.uniform(-1, 3, 2000), strict=True
    ):
        move = -implicit_error(LOGISTIC, logit, 1.0, variance)[0] * variance
        exact = brentq(lambda m, z, v: m - v * expit(-z - m), 0, variance, (logit, variance))
        assert move == pytest.approx(exact, abs=NEWTON_TOLERANCE**2)


def test_the_mix_does_not_make_up_for_errors_that_the_lanes_have_outgrown(model_with):
    """The first labels judge forecasts that were made before anything had been learned."""
    count, delay = 6000, 2000
    numbers, labels = logistic_stream(count, intercept=-3.0)
    order = np.argsort(np.append(np.arange(count), np.arange(count) + delay), kind="stable")
    late_labels = np.append(np.full(count, np.nan), labels)[order]
    late = examples_of(numbers[order % count], late_labels, tickets=order % count)
    logits, rest = model_with().process(late).logits[order < count], slice(delay + 500, None)
    truth = numbers @ [2, -1, 0.5] - 3
    assert log_loss(labels[rest], logits[rest]) < 1.05 * log_loss(labels[rest], truth[rest])

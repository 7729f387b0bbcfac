"""The scores against scikit-learn's."""

import numpy as np
import pytest
from msgspec import structs
from sklearn import metrics

from stream_logreg.config.model import LearningSettings
from stream_logreg.metrics.scores import Scores, bin_logits
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.layout import Forecasts
from tests.model.support import losses


def drawn(count, outputs=1, mean=-1.0, spread=2.0, seed=0):
    random = np.random.default_rng(seed)
    logits = random.normal(mean, spread, (count, outputs))
    return (random.random(logits.shape) < probabilities(logits)).astype(float), logits


def scored(labels, logits, weights=None, batch=10**9, model="logistic", **options):
    scores = Scores(LearningSettings(model=model), labels.shape[1], **options)
    weights = np.ones(len(labels)) if weights is None else weights
    for start in range(0, len(labels), batch):
        rows = slice(start, start + batch)
        forecasts = Forecasts(logits[rows], np.full_like(logits[rows], -1), None, None, None)
        scores.add(labels[rows], weights[rows], forecasts)
    return scores


@pytest.mark.parametrize("threshold", [0.5, 0.2])
def test_weighted_scores_equal_scikit_learn(threshold):
    labels, logits = drawn(5000)
    weights = np.random.default_rng(1).uniform(0.1, 5, 5000)
    summary = scored(labels, logits, weights, threshold=threshold).summary()
    labels, chances = labels[:, 0], probabilities(logits[:, 0])

    def score(metric, said):
        return metric(labels, said, sample_weight=weights)

    baseline = score(metrics.log_loss, probabilities(np.full(5000, -1.0)))
    assert structs.asdict(summary) == {
        "labels": 5000,
        "positive_rate": pytest.approx(np.average(labels, weights=weights)),
        "loss": pytest.approx(score(metrics.log_loss, chances)),
        "baseline_loss": pytest.approx(baseline),
        "normalized_entropy": pytest.approx(score(metrics.log_loss, chances) / baseline),
        "calibration": pytest.approx(chances @ weights / (labels @ weights)),
        "brier": pytest.approx(score(metrics.brier_score_loss, chances)),
        "auc": pytest.approx(score(metrics.roc_auc_score, chances), abs=1e-4),
        "average_precision": pytest.approx(
            score(metrics.average_precision_score, chances), abs=1e-3
        ),
        "accuracy": pytest.approx(score(metrics.accuracy_score, chances > threshold)),
        "precision": pytest.approx(score(metrics.precision_score, chances > threshold)),
        "recall": pytest.approx(score(metrics.recall_score, chances > threshold)),
    }


@pytest.mark.parametrize(("mean", "spread"), [(-8.0, 1.5), (-7.0, 0.05)])
def test_auc_holds_at_one_positive_in_a_thousand(mean, spread):
    labels, logits = drawn(100_000, mean=mean, spread=spread)
    exact = metrics.roc_auc_score(labels, logits)
    assert scored(labels, logits).summary().auc == pytest.approx(exact, abs=0.005)


@pytest.mark.parametrize("recent", [False, True])
def test_batches_may_be_cut_anywhere(recent):
    labels, logits = drawn(1000, outputs=2)
    whole, *others = (scored(labels, logits, batch=size, window=100) for size in (1000, 1, 7))
    for other in others:
        assert other.summary(recent=recent) == whole.summary(recent=recent)


def test_recent_scores_are_those_of_the_last_labels():
    labels, logits = drawn(1010)
    recent = scored(labels, logits, window=100).summary(recent=True)
    assert recent.labels == 90
    expected = scored(labels[-90:], logits[-90:]).summary()
    assert structs.asdict(recent) == pytest.approx(structs.asdict(expected))


def test_outputs_are_scored_apart_and_their_losses_add_up():
    labels, logits = drawn(500, outputs=2)
    labels[::2, 1] = np.nan
    scores = scored(labels, logits)
    assert scores.summary(1) == scored(labels[1::2, 1:].copy(), logits[1::2, 1:].copy()).summary()
    assert scores.summary().loss == pytest.approx(scores.summary(0).loss + scores.summary(1).loss)
    assert (scores.summary().labels, scores.sums(1)["labels"]) == (750, 250)


def test_what_is_undefined_is_none():
    assert set(structs.astuple(Scores(LearningSettings(), 1).summary())) == {0, None}
    summary = scored(np.zeros((5, 1)), np.full((5, 1), -2.0)).summary()
    assert (summary.auc, summary.calibration, summary.precision, summary.recall) == (None,) * 4
    assert summary.accuracy == 1


@pytest.mark.parametrize(
    ("model", "expected"),
    [("logistic", [0.126928, 0.974077]), ("perceptron", [0, 0.5]), ("adaline", [0.5, 1.125])],
)
def test_each_model_has_its_own_loss_and_only_one_a_probability(model, expected):
    labels, logits = np.array([[1.0], [0.0]]), np.array([[2.0], [0.5]])
    each = losses(LearningSettings(model=model), labels, logits)
    assert each[:, 0] == pytest.approx(expected, abs=1e-6)
    summary = scored(labels, logits, model=model).summary()
    assert summary.loss == pytest.approx(each.mean())
    assert (summary.brier is not None) == (summary.calibration is not None) == (model == "logistic")


def test_huge_logits_have_their_exact_loss_and_a_bin():
    scores = scored(np.array([[0.0], [1.0], [1.0]]), np.array([[1e40], [-1e40], [1.25]]))
    assert scores.summary().loss == pytest.approx(2e40 / 3)
    lowest, middle = bin_logits()[scores.histogram()[1] > 0]
    assert (lowest, middle) == (bin_logits()[0], pytest.approx(1.25, abs=0.002))

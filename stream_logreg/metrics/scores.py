"""Progressive scores: how good the predictions were, each made before its label was learned.

Memory is fixed, and no figure depends on where batches were cut. Scores are sums and histograms
of weight, kept twice: for the whole life of the process, and for a recent window.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import entry_point
from stream_logreg.config.model import LearningSettings
from stream_logreg.model import losses
from stream_logreg.model.layout import LOGISTIC, MODELS, Forecasts

SUMS = (
    "labels",  # a count; all the others are weighted
    "weight",
    "positives",
    "loss",
    "baseline_loss",
    "predicted",  # probabilities
    "squared_error",
    "true_positives",
    "false_positives",
)
LABELS, WEIGHT, POSITIVES, LOSS, BASELINE_LOSS, PREDICTED, SQUARED_ERROR = range(7)
TRUE_POSITIVES, FALSE_POSITIVES = 7, 8

LOSS_NAMES = {"logistic": "log_loss", "perceptron": "perceptron_loss", "adaline": "squared_loss"}

# Bins are even in z / (|z| + 4): 0.001 wide at z = 0, 0.007 at a probability of 0.1%, and they
# cover every score however large.
BINS = 8192
_BIN_SOFTNESS = 4.0
# The recent window is a ring of panes, the oldest of which is dropped whole.
PANES = 5


class Summary(Struct, frozen=True):
    """A figure is None where it is undefined, or needs a probability that the model lacks."""

    labels: int
    positive_rate: float | None
    loss: float | None  # the model's own: see LOSS_NAMES
    baseline_loss: float | None  # that of the running base rate
    normalized_entropy: float | None  # log loss over the baseline's
    calibration: float | None  # predicted positives over actual ones
    brier: float | None
    auc: float | None
    average_precision: float | None
    accuracy: float | None
    precision: float | None
    recall: float | None


class _Tally(NamedTuple):
    model: int
    cutoff: float  # the logit above which the decision is 1
    negative_weight: float
    pane_labels: int
    sums: Floats  # [outputs, 1 + PANES, SUMS]: the lifetime, then the panes
    histograms: Floats  # [outputs, 1 + PANES, label, BINS]
    panes: Indices  # [outputs]: the one being filled


class Scores:
    """`window` is the most labels that a recent figure covers; the least is four fifths of it."""

    def __init__(
        self,
        settings: LearningSettings,
        outputs: int,
        threshold: float = 0.5,
        window: int = 10_000,
    ) -> None:
        self._logistic = settings.model == "logistic"
        with np.errstate(divide="ignore"):
            cutoff = float(np.log(threshold) - np.log(1.0 - threshold))
        self._tally = _Tally(
            model=MODELS.index(settings.model),
            cutoff=cutoff if self._logistic else 0.0,
            # A negative that was kept stands for those that were not.
            negative_weight=1 / settings.negative_sample_rate,
            pane_labels=max(1, window // PANES),
            sums=np.zeros((outputs, 1 + PANES, len(SUMS))),
            histograms=np.zeros((outputs, 1 + PANES, 2, BINS)),
            panes=np.ones(outputs, np.int64),
        )

    def add(self, labels: Floats, weights: Floats, forecasts: Forecasts) -> Floats:
        """Score a batch, and return [rows, outputs, SUMS]: what each label added, if any."""
        terms = np.zeros((*labels.shape, len(SUMS)))
        _add(self._tally, labels, weights, (forecasts.logits, forecasts.baseline_logits), terms)
        return terms

    def sums(self, output: int) -> dict[str, float]:
        """The lifetime sums, named as in SUMS. None of them ever falls."""
        return dict(zip(SUMS, self._tally.sums[output, 0].tolist(), strict=True))

    def histogram(self, output: int | None = None, recent: bool = False) -> Floats:
        """[label, BINS]: the weight of negatives and of positives at each of `bin_logits()`."""
        return _select(self._tally.histograms, output, recent)

    def summary(self, output: int | None = None, recent: bool = False) -> Summary:
        """One output's scores. With none named, those of all labels pooled, except that the losses
        are summed over the outputs, as the objective is."""
        sums = _select(self._tally.sums, output, recent).tolist()
        weight, positives, hits = sums[WEIGHT], sums[POSITIVES], sums[TRUE_POSITIVES]
        outputs = range(len(self._tally.sums)) if output is None else [output]
        each = [_select(self._tally.sums, one, recent).tolist() for one in outputs]
        loss = sum(one[LOSS] / one[WEIGHT] for one in each if one[WEIGHT])
        baseline = sum(one[BASELINE_LOSS] / one[WEIGHT] for one in each if one[WEIGHT])
        histogram = self.histogram(output, recent)
        return Summary(
            labels=int(sums[LABELS]),
            positive_rate=_ratio(positives, weight),
            loss=loss if weight else None,
            baseline_loss=baseline if weight else None,
            normalized_entropy=_ratio(loss, baseline) if self._logistic else None,
            calibration=_ratio(sums[PREDICTED], positives) if self._logistic else None,
            brier=_ratio(sums[SQUARED_ERROR], weight) if self._logistic else None,
            auc=_area_under_roc(histogram),
            average_precision=_average_precision(histogram),
            accuracy=_ratio(weight - (positives - hits) - sums[FALSE_POSITIVES], weight),
            precision=_ratio(hits, hits + sums[FALSE_POSITIVES]),
            recall=_ratio(hits, positives),
        )


def bin_logits() -> Floats:
    """The logit at the middle of each bin of a histogram, rising."""
    middles = (np.arange(BINS, dtype=np.float64) + 0.5) * 2 / BINS - 1
    logits: Floats = _BIN_SOFTNESS * middles / (1 - np.abs(middles))
    return logits


def _select(array: Floats, output: int | None, recent: bool) -> Floats:
    outputs = slice(None) if output is None else slice(output, output + 1)
    total: Floats = array[outputs, slice(1, None) if recent else slice(1)].sum(axis=(0, 1))
    return total


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _area_under_roc(histogram: Floats) -> float | None:
    """The chance that a positive outranks a negative. A pair within one bin counts as a tie."""
    negatives, positives = histogram
    outranked = np.cumsum(negatives) - negatives / 2
    return _ratio(float(positives @ outranked), float(positives.sum() * negatives.sum()))


def _average_precision(histogram: Floats) -> float | None:
    """The mean, over the positives, of the precision among all that score as high or higher."""
    negatives, positives = histogram[:, ::-1]
    hits, flagged, has_some = positives.cumsum(), (negatives + positives).cumsum(), positives > 0
    precisions = hits[has_some] / flagged[has_some]
    return _ratio(float(positives[has_some] @ precisions), float(positives.sum()))


@entry_point
def _add(
    tally: _Tally,
    labels: Floats,
    weights: Floats,
    forecasts: tuple[Floats, Floats],
    terms: Floats,
) -> None:
    logits, baselines = forecasts
    for output in range(labels.shape[1]):
        for row in range(len(labels)):
            label, logit = labels[row, output], logits[row, output]
            if math.isnan(label):
                continue
            if tally.sums[output, tally.panes[output], LABELS] == tally.pane_labels:
                tally.panes[output] = tally.panes[output] % PANES + 1
                tally.sums[output, tally.panes[output]] = 0.0
                tally.histograms[output, tally.panes[output]] = 0.0

            weight = weights[row] * (1.0 if label else tally.negative_weight)
            baseline = baselines[row, output]
            if tally.model != LOGISTIC:
                baseline = math.tanh(baseline / 2)  # the mean of the targets ±1
            loss = losses.loss(tally.model, label, logit)
            baseline_loss = losses.loss(tally.model, label, baseline)
            probability = 1 / (1 + math.exp(-logit))
            position = min(BINS - 1, int((logit / (abs(logit) + _BIN_SOFTNESS) + 1) * BINS / 2))
            decided = weight * (logit > tally.cutoff)
            amounts = (  # in the order of SUMS
                1.0,
                weight,
                weight * label,
                weight * loss,
                weight * baseline_loss,
                weight * probability,
                weight * (probability - label) ** 2,
                decided * label,
                decided * (1 - label),
            )
            pane = tally.panes[output]
            for column, amount in enumerate(amounts):
                tally.sums[output, 0, column] += amount
                tally.sums[output, pane, column] += amount
                terms[row, output, column] = amount
            tally.histograms[output, 0, int(label > 0), position] += weight
            tally.histograms[output, pane, int(label > 0), position] += weight

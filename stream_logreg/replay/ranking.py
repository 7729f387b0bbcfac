"""Which candidate did best, and whether the stream is long enough to be sure."""

from typing import NamedTuple

from msgspec import Struct

from stream_logreg.arrays import Floats
from stream_logreg.metrics import scores
from stream_logreg.model.timeline import Difference, Measure, column, difference_of, mean_of
from stream_logreg.replay.candidate import Candidate

RARE = 0.1  # as a share of the labels


class Rank(Struct):
    name: str
    value: float
    from_best: Difference | None  # None for the best itself
    from_base_rate: Difference


class Ranking(NamedTuple):
    name: str  # of the measure
    measure: Measure
    baseline: Measure
    positive_rate: float | None
    places: list[Rank]


def rank(candidates: list[Candidate]) -> Ranking | None:
    """By their loss. Models with different losses go by their errors, against those of always
    guessing the commoner class. If the other is rare, the errors on each class count for half."""
    if not all(candidate.timeline.count for candidate in candidates):
        return None
    first = candidates[0]
    name = scores.LOSS_NAMES[first.model.settings.model]
    measure, baseline = column(scores.LOSS), column(scores.BASELINE_LOSS)
    positive_rate = first.scores.summary().positive_rate
    if any(
        candidate.model.settings.model != first.model.settings.model for candidate in candidates
    ):
        name, measure, baseline = "error_rate", _errors, _errors_of_majority(first.timeline.total)
        if positive_rate and has_rare_class(positive_rate):
            name, (measure, baseline) = "balanced_error_rate", _balanced(positive_rate)
    ranked = sorted(candidates, key=lambda candidate: _mean(candidate, measure))
    places = [
        Rank(
            each.name,
            _mean(each, measure),
            None if each is ranked[0] else _difference(each, measure, ranked[0], measure),
            _difference(each, measure, each, baseline),
        )
        for each in ranked
    ]
    return Ranking(name, measure, baseline, positive_rate, places)


def has_rare_class(positive_rate: float) -> bool:
    """If so, a model that never predicts it is accurate, and accuracy says little."""
    return 0 < min(positive_rate, 1 - positive_rate) < RARE


def _balanced(positive_rate: float) -> tuple[Measure, Measure]:
    """A model's errors, and those of a coin, each over twice the share of its class."""

    def weigh(missed: Floats, false: Floats) -> Floats:
        return missed / (2 * positive_rate) + false / (2 * (1 - positive_rate))

    positives, weight = column(scores.POSITIVES), column(scores.WEIGHT)
    hits, false = column(scores.TRUE_POSITIVES), column(scores.FALSE_POSITIVES)
    return (
        lambda sums: weigh(positives(sums) - hits(sums), false(sums)),
        lambda sums: weigh(positives(sums), weight(sums) - positives(sums)) / 2,
    )


def _errors(sums: Floats) -> Floats:
    missed = sums[..., scores.POSITIVES] - sums[..., scores.TRUE_POSITIVES]
    return missed + sums[..., scores.FALSE_POSITIVES]


def _errors_of_majority(total: Floats) -> Measure:
    positives, weight = column(scores.POSITIVES), column(scores.WEIGHT)
    guess = 2 * positives(total) > weight(total)
    return lambda sums: abs(guess * weight(sums) - positives(sums))


def _mean(candidate: Candidate, measure: Measure) -> float:
    return float(mean_of(measure, candidate.timeline.total))


def _difference(first: Candidate, its: Measure, second: Candidate, theirs: Measure) -> Difference:
    return difference_of((first.timeline, its), (second.timeline, theirs))

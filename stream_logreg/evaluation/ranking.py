"""Which candidate did best, and whether the stream is long enough to be sure."""

from typing import NamedTuple

from msgspec import Struct

from stream_logreg.evaluation import scores
from stream_logreg.evaluation.candidate import Candidate
from stream_logreg.evaluation.timeline import Measure, margin_of_difference
from stream_logreg.learning.examples import Floats


class Difference(Struct):
    """Negative is better. The interval is of 95%, and is None if there are too few events."""

    mean: float
    low: float | None
    high: float | None
    significant: bool


class Place(Struct):
    name: str
    value: float
    from_best: Difference | None  # None for the best itself
    from_base_rate: Difference | None  # None when candidates are ranked by error rate


class Ranking(NamedTuple):
    measure: str
    places: list[Place]

    @property
    def verdict(self) -> str:
        best, *others = self.places
        measure = self.measure.replace("_", " ")
        versus = best.from_base_rate
        if versus and not (versus.significant and versus.mean < 0):
            subject = "No candidate is" if others else f"{best.name} is not"
            return f"{subject} clearly better than predicting the base rate."
        if not others:
            return f"{best.name} is clearly better than predicting the base rate."
        tied = [each.name for each in others if each.from_best and not each.from_best.significant]
        lead = f"{best.name} has the lowest {measure}"
        if tied:
            return f"{lead}, but is not clearly better than {', '.join(tied)}."
        return f"{lead}, and is clearly better than the rest."


def rank(candidates: list[Candidate]) -> Ranking | None:
    """By their loss, or by error rate if they are models with different losses."""
    candidates = [candidate for candidate in candidates if candidate.timeline.count]
    if not candidates:
        return None
    models = {candidate.settings.model for candidate in candidates}
    same_loss = len(models) == 1
    name, measure = (
        (scores.LOSS_NAMES[models.pop()], _loss) if same_loss else ("error_rate", _errors)
    )
    ranked = sorted(candidates, key=lambda candidate: _mean(candidate, measure))
    return Ranking(
        name,
        [
            Place(
                each.name,
                _mean(each, measure),
                None if each is ranked[0] else _difference(each, measure, ranked[0], measure),
                _difference(each, measure, each, _baseline_loss) if same_loss else None,
            )
            for each in ranked
        ],
    )


def _loss(sums: Floats) -> Floats:
    return sums[:, scores.LOSS]


def _baseline_loss(sums: Floats) -> Floats:
    return sums[:, scores.BASELINE_LOSS]


def _errors(sums: Floats) -> Floats:
    missed = sums[:, scores.POSITIVES] - sums[:, scores.TRUE_POSITIVES]
    return missed + sums[:, scores.FALSE_POSITIVES]


def _mean(candidate: Candidate, measure: Measure) -> float:
    summary = candidate.scores.summary()
    if measure is _errors:
        return 1 - (summary.accuracy or 0.0)
    return (summary.loss if measure is _loss else summary.baseline_loss) or 0.0


def _difference(first: Candidate, its: Measure, second: Candidate, theirs: Measure) -> Difference:
    mean = _mean(first, its) - _mean(second, theirs)
    margin = margin_of_difference((first.timeline, its), (second.timeline, theirs))
    if margin is None:
        return Difference(mean, None, None, False)
    # A timeline pools the outputs, whose losses are reported as a sum.
    margin *= 1 if its is _errors else len(first.pipeline.outputs)
    return Difference(mean, mean - margin, mean + margin, abs(mean) > margin)

"""A replay's result in a sentence or two, which claim no success that the input cannot show."""

import numpy as np

from stream_logreg.events.records import NO_FAULT
from stream_logreg.metrics.scores import LABELS, POSITIVES, WEIGHT
from stream_logreg.model.timeline import MAX_BLOCKS, Timeline
from stream_logreg.replay.candidate import Candidate
from stream_logreg.replay.cautions import ONE_CLASS, lacks_label_times
from stream_logreg.replay.ranking import Ranking
from stream_logreg.replay.replay import Replay

MANY_REJECTS = 0.01
# Labels are sorted if one cut parts them this well, or if the class changes only so often.
_SORTED_GAP, _SORTED_CHANGES = 0.9, 9
_GROSS_FACTOR = 3.0
_FEWEST_OF_A_CLASS = 20  # fewer may be in one place by chance


def verdict(ranking: Ranking, replay: Replay, has_doubts: bool) -> str:
    """`has_doubts` says that a caution tells of labels that may be wrong, lost or given away."""
    counts, learners = replay.counts, [each for each in replay.candidates if not each.model.frozen]
    if replay.signs.is_mostly_out_of_order:
        text = "No verdict: the file is not in order of time."
    elif lacks_label_times(counts):
        text = "No verdict: --labels-time gave no positive a time within its window."
    elif ranking.positive_rate in (0, 1):
        text = ONE_CLASS[int(ranking.positive_rate or 0)].format("")
    elif learners and _is_sorted(learners[0].timeline, learners[0].card.positive_labels.tolist()):
        text = (
            "No verdict: the labels are sorted by class, so a model scores well by repeating the"
            " last one. Put the events in the order of their times, or shuffle them."
        )
    elif replay.has_only_blind_guesses:
        text = (
            "No verdict: every event was scored before any had been learned to the end. Give a"
            " longer history, or a shorter --label-window."
        )
    else:
        text = _miscalibration(_best(ranking, replay)) or _comparison(ranking)
        text += _reliance_on_prompt_labels(replay)
        text += " But the scores may mislead: see the cautions." * has_doubts
    rejected = sum(count for why, count in counts.rejected.items() if why not in NO_FAULT)
    if (share := rejected / max(counts.events - counts.passed_over, 1)) > MANY_REJECTS:
        text += f" But {share:.0%} of the records were rejected, and count in no score."
    return text


def _best(ranking: Ranking, replay: Replay) -> Candidate:
    return next(each for each in replay.candidates if each.name == ranking.places[0].name)


def _miscalibration(best: Candidate) -> str:
    """Empty unless it is far off for the rarer class of some output, and beyond chance."""
    outputs = best.pipeline.outputs if best.model.settings.model == "logistic" else ()
    for output, name in enumerate(outputs):
        sums, rarer = best.scores.sums(output), "positives"
        expected, actual = sums["predicted"], sums["positives"]
        if 2 * actual > sums["weight"]:
            expected, actual, rarer = (
                sums["weight"] - expected,
                sums["weight"] - actual,
                "negatives",
            )
        less, more = sorted([expected, actual])
        is_many = more * sums["labels"] > _FEWEST_OF_A_CLASS * sums["weight"]
        if is_many and more > _GROSS_FACTOR * less > 0:
            whose = f" of {name!r}" * (len(outputs) > 1)
            factor = float(f"{expected / actual:.2g}")
            return (
                f"{best.name} is miscalibrated: it expected {factor:g} times as many"
                f" {rarer}{whose} as there were, so its probabilities cannot be trusted."
            )
    return ""


def _reliance_on_prompt_labels(replay: Replay) -> str:
    if not (reliance := replay.hindsight and replay.hindsight.reliance()):
        return ""
    return (
        " But the scores rest on each label being known at once: without the latest ones, the loss"
        f" was {reliance.loss_without_latest_labels:.3g} and not {reliance.loss:.3g}. If labels"
        " come later, give --label-window, with --missing-label negative if only positives are"
        " reported, and in a table --labels-time."
    )


def _is_sorted(timeline: Timeline, positive_labels: list[int]) -> bool:
    blocks = timeline.stretches(MAX_BLOCKS)[1]
    for sums, count in zip(blocks.swapaxes(0, 1), positive_labels, strict=True):
        if min(count, sums[:, LABELS].sum() - count) < _FEWEST_OF_A_CLASS:
            continue
        classes = np.array([sums[:, POSITIVES], sums[:, WEIGHT] - sums[:, POSITIVES]])
        gaps = np.subtract(*classes.cumsum(axis=1) / classes.sum(axis=1, keepdims=True))
        is_pure = (classes > 0).sum(axis=0) == 1
        changes = int(np.diff(classes[0, is_pure] > 0).sum())
        # A block that holds both classes holds a change, and may hold two.
        most_changes = changes + 2 * max(0, int(classes.all(axis=0).sum()) - changes)
        if np.abs(gaps).max() >= _SORTED_GAP or most_changes <= _SORTED_CHANGES:
            return True
    return False


def _comparison(ranking: Ranking) -> str:
    best, *others = ranking.places
    measure = ranking.name.replace("_", " ")
    versus = best.from_base_rate
    if not (versus.significant and versus.mean < 0):
        subject = "No candidate is" if others else f"{best.name} is not"
        return f"{subject} clearly better than predicting the base rate."
    if not others:
        return f"{best.name} is clearly better than predicting the base rate."
    tied = [each.name for each in others if each.from_best and not each.from_best.significant]
    lead = f"{best.name} has the lowest {measure}"
    if tied:
        return f"{lead}, but is not clearly better than {', '.join(tied)}."
    return f"{lead}, and is clearly better than the rest."

"""A replay's result as plain data: what `--json` prints, and what the tables are drawn from."""

from typing import Any

import msgspec
import numpy as np

from stream_logreg.join.turn import JoinOutcome
from stream_logreg.metrics import scores
from stream_logreg.metrics.slices import OTHER, Slicer
from stream_logreg.model.timeline import mean_of
from stream_logreg.replay.candidate import Candidate
from stream_logreg.replay.cautions import (
    label_time_cautions,
    reading_cautions,
    report_cautions,
    self_labelled_cautions,
    unmatched_cautions,
    withheld_cautions,
)
from stream_logreg.replay.ranking import Ranking
from stream_logreg.replay.replay import Replay
from stream_logreg.replay.verdict import verdict
from stream_logreg.store.explain import describe_entities
from stream_logreg.store.format import fingerprint

Report = dict[str, Any]

SLICES_SHOWN = 20


def build_report(replay: Replay, ranking: Ranking | None, source: Report) -> Report:
    """`source` says what was read. The models stay in the order that they were given in."""
    counts, pipeline, signs = replay.counts, replay.pipeline, replay.signs
    doubts = [*signs.of_labels(pipeline, counts).values(), *signs.of_leaks(pipeline)]
    doubts += unmatched_cautions(pipeline, counts, shows_ids=True)
    report = {
        **source,
        "events": counts.events,
        "predictions": counts.predictions,
        "passed_over": counts.passed_over,
        "rejected": counts.rejected.total(),
        "rejects": [
            {
                "reason": reason,
                "count": count,
                "first_at": counts.first_rejections[reason].record.place,
                "message": counts.first_rejections[reason].message,
            }
            for reason, count in counts.rejected.most_common()
        ],
        "numbers_read_from_text": counts.numbers_read_from_text,
        "models": [_model(each, replay, ranking) for each in replay.candidates],
        "verdict": ranking and verdict(ranking, replay, has_doubts=bool(doubts)),
        "ranked_by": ranking and ranking.name,
        "ranking": msgspec.to_builtins(ranking.places) if ranking else [],
        "join": {outcome.value: counts.join[outcome] for outcome in JoinOutcome}
        | {"pending": replay.pipeline.pending},
    }
    of_reading = reading_cautions(pipeline) + signs.of_first_events(pipeline) + doubts
    of_join = withheld_cautions(pipeline) + label_time_cautions(pipeline, counts)
    of_report = self_labelled_cautions(pipeline, counts) + report_cautions(report)
    return report | {"cautions": [*dict.fromkeys(of_reading), *of_join, *of_report]}


def _model(candidate: Candidate, replay: Replay, ranking: Ranking | None) -> Report:
    pipeline, model, is_ours = candidate.pipeline, candidate.model, candidate.is_ours
    loss = scores.LOSS_NAMES[candidate.model.settings.model]
    report = {
        "name": candidate.name,
        "model": candidate.model.settings.model,
        "settings": ("" if is_ours else "river's own model, ") + pipeline.settings.describe(),
        "frozen": model.frozen,
        "negative_sample_rate": candidate.judged.learning.negative_sample_rate,
        "learned": 0 if model.frozen else replay.counts.learned,
        **_figures(candidate.scores.summary(), loss),
        "recent": _figures(candidate.scores.summary(recent=True), loss),
        "thresholds": msgspec.to_builtins(candidate.thresholds.rows()),
        "threshold_events": candidate.thresholds.events,
        "blind_guesses": replay.blind_guesses,
        "drift_alarms": candidate.card.drift_alarms,
        "lanes": model.lane_shares() if is_ours else None,
        "features": len(model.vocabulary),
        "entities": describe_entities(pipeline, 0),
        "step": model.step,
        "fingerprint": fingerprint(model) if is_ours else None,
        "seen_before": candidate.recognizer.seen_before if candidate.recognizer else 0,
    }
    if len(pipeline.outputs) > 1:
        report["outputs"] = {
            name: _figures(candidate.scores.summary(output), loss)
            | {"thresholds": msgspec.to_builtins(candidate.thresholds.rows(output))}
            for output, name in enumerate(pipeline.outputs)
        }
    if (slicers := replay.slicers) and ranking:
        report["slices"] = {each.field: _slices(candidate, each, ranking) for each in slicers}
    if candidate.training:
        report["training_loss"] = [each.summary().loss for each in candidate.training]
    if check := candidate.river_check:
        difference = check.largest_difference
        report["river_check"] = {"checked": check.checked, "largest_difference": difference}
    return report


def _figures(summary: scores.Summary, loss: str) -> Report:
    """Each model reports its own loss. Only the logistic model has a log loss."""
    rest = msgspec.structs.asdict(summary)
    own = {loss: rest.pop("loss"), f"baseline_{loss}": rest.pop("baseline_loss")}
    return {"log_loss": None, "baseline_log_loss": None} | own | rest


def _slices(candidate: Candidate, slicer: Slicer, ranking: Ranking) -> list[Report]:
    """The largest slices, and all the others as one, in the measure that ranks the candidates."""
    values, table = [OTHER, *slicer.values], candidate.card.slice_sums[slicer.field]
    by_size = 1 + np.argsort(-table[1:, :, scores.LABELS].sum(axis=1), kind="stable")
    rows = [(index, table[index]) for index in by_size[:SLICES_SHOWN]]
    rows.append((0, table[0] + table[by_size[SLICES_SHOWN:]].sum(axis=0)))
    reports = []
    for index, sums in rows:
        pooled = dict(zip(scores.SUMS, sums.sum(axis=0).tolist(), strict=True))
        has_ratio = candidate.model.settings.model == "logistic" and pooled["positives"]
        if pooled["labels"]:
            reports.append(
                {
                    "value": values[index],
                    "labels": int(pooled["labels"]),
                    "positive_rate": pooled["positives"] / pooled["weight"],
                    ranking.name: float(mean_of(ranking.measure, sums)),
                    f"baseline_{ranking.name}": float(mean_of(ranking.baseline, sums)),
                    "calibration": pooled["predicted"] / pooled["positives"] if has_ratio else None,
                }
            )
    return reports

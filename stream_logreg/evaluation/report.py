"""A replay's result as plain data: what `--json` prints, and what the tables are drawn from."""

from typing import Any

from msgspec import structs

from stream_logreg.evaluation.candidate import Candidate
from stream_logreg.evaluation.scores import LOSS_NAMES, Summary
from stream_logreg.evaluation.tally import Tally, where
from stream_logreg.learning.join import JoinOutcome
from stream_logreg.state.codec import fingerprint

Report = dict[str, Any]


def build_report(tally: Tally, candidates: list[Candidate]) -> Report:
    join = candidates[0].pipeline.join
    return {
        "events": tally.events,
        "predictions": tally.predictions,
        "rejected": tally.rejected.total(),
        "rejects": [
            {
                "reason": reason,
                "count": count,
                "first_at": where(tally.first_rejections[reason].record),
                "message": tally.first_rejections[reason].message,
            }
            for reason, count in tally.rejected.most_common()
        ],
        "numbers_read_from_text": tally.numbers_read_from_text,
        "models": [_model(candidate) for candidate in candidates],
        "join": {outcome.value: tally.join[outcome] for outcome in JoinOutcome}
        | {"pending": join.pending if join else 0},
    }


def _model(candidate: Candidate) -> Report:
    pipeline, scores = candidate.pipeline, candidate.scores
    loss = LOSS_NAMES[candidate.settings.model]
    report = {
        "name": candidate.name,
        "model": candidate.settings.model,
        "learned": candidate.learned,
        **figures(scores.summary(), loss),
        "recent": figures(scores.summary(recent=True), loss),
        "drift_steps": candidate.drift_steps,
        "lanes": pipeline.model.lane_shares(),
        "features": len(pipeline.vocabulary.names),
        "step": pipeline.model.step,
        "fingerprint": fingerprint(pipeline.snapshot()),
    }
    if len(pipeline.outputs) > 1:
        report["outputs"] = {
            name: figures(scores.summary(output), loss)
            for output, name in enumerate(pipeline.outputs)
        }
    if candidate.training_losses:
        report["training_loss"] = candidate.training_losses
    if check := candidate.river_check:
        report["river_check"] = {
            "checked": check.checked,
            "largest_difference": check.largest_difference,
        }
    return report


def figures(summary: Summary, loss: str) -> Report:
    """Each model reports its own loss. Only the logistic model has a log loss."""
    rest = structs.asdict(summary)
    own = {loss: rest.pop("loss"), f"baseline_{loss}": rest.pop("baseline_loss")}
    return {"log_loss": None, "baseline_log_loss": None} | own | rest

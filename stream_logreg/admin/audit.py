"""Proof that a live model is what its logged events made it: learn them again, and compare."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from stream_logreg.errors import FatalError
from stream_logreg.log.follower import Follower
from stream_logreg.log.past import Point, state_at
from stream_logreg.log.reader import StateLog
from stream_logreg.store.format import fingerprint


@dataclass
class Audit:
    from_commit: int
    from_step: int  # where the events that were learned again begin
    to_commit: int = 0
    to_step: int = 0
    records: int = 0
    fingerprint: str = ""
    live_fingerprint: str = ""  # of the model that a restore gives for `to_commit`
    # Rollbacks, resets, and the ends of what another rule learned. These states are taken on trust.
    replacements: list[int] = field(default_factory=list)
    begins_with_forget: bool = False  # so no earlier event is left to learn again
    fault: str | None = None  # what is wrong with `to_commit`


def audit(log: StateLog, since_ms: int, show_progress: Callable[[float], None]) -> Audit:
    """From the oldest snapshot of `since_ms` or later, to the log's end or the first difference."""
    newest = log.require_head()
    for first, payload in log.commits(log.start_offset()):
        if first.holds_snapshot and payload and first.time_ms >= since_ms:
            break
    else:
        raise FatalError("there is nothing to audit from: no retained snapshot is that recent")

    result = Audit(first.number, first.step)
    with closing(Follower(log, first.latest_snapshot)) as follower:
        assert follower.replica
        ours = follower.replica.pipeline
        result.begins_with_forget = any(
            each.kind == "forget" and each.step == first.step for each in ours.changes
        )
        for replica in follower.replicas():
            commit = replica.head
            result.records += commit.records
            if commit.step != result.from_step and not result.records:
                result.from_commit, result.from_step = commit.number, commit.step
            if replica.first_difference:
                result.fault = "learning the logged events again gives another model"
                break
            if replica.pipeline is not ours:
                ours = replica.pipeline
                result.replacements.append(commit.number)
            show_progress((commit.number - first.number) / max(newest.number - first.number, 1))
    result.to_commit, result.to_step = follower.replica.head.number, follower.replica.head.step
    result.fingerprint = fingerprint(ours.model)
    restored = state_at(log, Point("number", result.to_commit))
    result.live_fingerprint = fingerprint(restored.pipeline.model)
    if result.fingerprint != result.live_fingerprint and not result.fault:
        result.fault = "a restore gives another model than the logged events do"
    return result

"""The states that a live model has been in, as far as its log still holds them."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from stream_logreg.errors import FatalError, SettingError
from stream_logreg.kafka.places import parse_moment_ms, show_moment
from stream_logreg.log.entries import Commit, Kind, SnapshotRef
from stream_logreg.log.follower import Follower
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica


class Point(NamedTuple):
    """A point in a model's life, named by one of a commit's fields."""

    by: Literal["time_ms", "step", "number"]
    value: int

    def is_at(self, commit: Commit, following: Commit | None) -> bool:
        """Whether the model was in this commit's state at this point."""
        if self.by == "number" or getattr(commit, self.by) > self.value:
            return self.by == "number" and commit.number == self.value
        if self.by == "time_ms":
            return following is None or following.time_ms > self.value
        passed = following and following.kind is Kind.LEARN and following.step > self.value
        return bool(passed) or commit.step == self.value


def state_at_text(log: StateLog, flag: str, text: str) -> Replica:
    """At a point as a person names it: a time, an age, a step, or commit:NUMBER."""
    if found := re.fullmatch(r"(commit:)?(\d+)", text):
        return state_at(log, Point("number" if found[1] else "step", int(found[2])))
    now_ms = log.clock.wall_ms()
    if (time_ms := parse_moment_ms(flag, text, now_ms, "a step such as 15000")) > now_ms:
        raise SettingError(f"{flag} {text} is in the future; a time with no zone is UTC")
    return state_at(log, Point("time_ms", time_ms))


def state_at(log: StateLog, point: Point) -> Replica:
    """After a rollback a step can occur twice. The later one is meant."""
    head = log.require_head()
    snapshots = next(_commits(log, head.latest_snapshot)).snapshots
    before = [each for each in snapshots if getattr(each, point.by) <= point.value]
    for start in dict.fromkeys([*before[-1:], oldest := snapshots[0]]):
        if target := _find(log, start, point):
            with closing(Follower(log, target.latest_snapshot)) as follower:
                for replica in chain([follower.replica], follower.replicas()):
                    if replica and replica.head.number == target.number:
                        return replica
    raise FatalError(
        f"the state log holds no such state. It begins at {show_moment(oldest.time_ms)}, at step"
        f" {oldest.step} and commit {oldest.number}, and the model is now at step {head.step};"
        " --history sets how much is kept"
    )


def _commits(log: StateLog, start: SnapshotRef) -> Iterator[Commit]:
    first, _, reader = log.seek(start)
    with closing(reader):
        yield first
        yield from (commit for commit, _ in reader.commits())


def _find(log: StateLog, start: SnapshotRef, point: Point) -> Commit | None:
    found = None
    for commit, following in pairwise(chain(_commits(log, start), [None])):
        if commit and point.is_at(commit, following):
            found = commit
            if point.by != "step":
                break
    return found

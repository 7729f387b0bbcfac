"""The states that a live model has been in, as far as its log still holds them."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from stream_logreg.errors import FatalError, SettingError
from stream_logreg.kafka.places import parse_moment_ms, show_moment
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind, SnapshotRef
from stream_logreg.log.follower import require_head
from stream_logreg.log.reader import Link, commits_in, start_of
from stream_logreg.log.replica import Replica, damaged


class Point(NamedTuple):
    """A point in a model's life, named by one of a commit's fields."""

    by: Literal["time_ms", "step", "number"]
    value: int

    @classmethod
    def parse(cls, flag: str, text: str, now_ms: int) -> "Point":
        if found := re.fullmatch(r"(commit:)?(\d+)", text):
            return cls("number" if found[1] else "step", int(found[2]))
        time_ms = parse_moment_ms(flag, text, now_ms, "a step such as 15000")
        if time_ms > now_ms:
            raise SettingError(f"{flag} {text} is in the future; a time with no zone is UTC")
        return cls("time_ms", time_ms)

    def is_at(self, commit: Commit, following: Commit | None) -> bool:
        """Whether the model was in this commit's state at this point."""
        if self.by == "number" or getattr(commit, self.by) > self.value:
            return self.by == "number" and commit.number == self.value
        if self.by == "time_ms":
            return following is None or following.time_ms > self.value
        passed = following and following.kind is Kind.LEARN and following.step > self.value
        return bool(passed) or commit.step == self.value


def state_at(link: Link, address: Address, point: Point) -> Replica:
    """After a rollback a step can occur twice. The later one is meant."""
    head = require_head(link, address)
    marks = _retained_marks(link, address, head)
    before = [mark for mark in marks if getattr(mark, point.by) <= point.value]
    for mark in dict.fromkeys([*before[-1:], marks[0]]):
        if found := _find(link, address, mark, point):
            return _rebuild(link, address, found)
    raise FatalError(
        f"the state log holds no such state. It begins at {show_moment(marks[0].time_ms)}, at step"
        f" {marks[0].step} and commit {marks[0].number}, and the model is now at step"
        f" {head.step}; --history sets how much is kept"
    )


def _retained_marks(link: Link, address: Address, head: Commit) -> list[SnapshotRef]:
    for commit in _commits(link, address, head.latest_snapshot):
        if commit.holds_snapshot:
            return commit.marks
    raise damaged(address, "its latest snapshot has been deleted")


def _commits(link: Link, address: Address, mark: SnapshotRef) -> Iterator[Commit]:
    """From the one that holds the marked snapshot."""
    start = max(mark.offset, start_of(link, address.state))
    return (c for c, _ in commits_in(link, address.state, start) if c.number >= mark.number)


def _find(link: Link, address: Address, mark: SnapshotRef, point: Point) -> Commit | None:
    found = None
    for commit, following in pairwise(chain(_commits(link, address, mark), [None])):
        if commit and point.is_at(commit, following):
            found = commit
            if point.by != "step":
                break
    return found


def _rebuild(link: Link, address: Address, target: Commit) -> Replica:
    replica = None
    start = max(target.latest_snapshot.offset, start_of(link, address.state))
    for committed in commits_in(link, address.state, start):
        replica = Replica.advance(replica, address, committed)
        if replica and replica.head.number == target.number:
            return replica
    raise FatalError(f"commit {target.number} has just left the state log; see --history")

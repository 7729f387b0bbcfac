"""Keeping a model in step with its state log, as a standby, a scorer or a command does."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from stream_logreg.errors import FatalError
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind, Takeover
from stream_logreg.log.reader import Committed, Link, LogReader, end_of, last_commit, start_of
from stream_logreg.log.replica import Replica, damaged


class Follower:
    """Making one reads the log from its latest snapshot to its end."""

    def __init__(
        self, link: Link, address: Address, guard: AbstractContextManager[Any] | None = None
    ) -> None:
        """`guard` is held while the model changes."""
        self._guard = guard or nullcontext()
        self.link = link
        self.address = address
        self.replica: Replica | None = None  # None while the log holds no model
        self.writer: str | None = None  # the token of the last writer, unless it resigned
        self._tokens_seen: set[str] = set()

        last = last_commit(link, address.state)
        oldest = start_of(link, address.state)
        # In a log that was copied from another cluster, the recorded offset is of no use.
        for start in (last.latest_snapshot.offset if last else oldest, oldest):
            if start == oldest or oldest < start < end_of(link, address.state):
                self._reader = LogReader(link, address.state, start)
                self.catch_up()
                if self.replica or last is None:
                    break
                self._reader.close()
        else:
            raise damaged(address, "its latest snapshot has been deleted")
        self._caught_up_s = link.clock.monotonic_s()

    def poll(self) -> None:
        self._take(self._reader.poll())

    def catch_up(self) -> None:
        self._take(self._reader.read_to(end_of(self.link, self.address.state)))

    def read_through_takeover(self, token: str) -> None:
        self._take(self._reader.read_until(lambda: token in self._tokens_seen))

    @property
    def silence_s(self) -> float:
        """How long the log has stood still. Only `catch_up` shows that the broker is there."""
        return self.link.clock.monotonic_s() - max(self._reader.moved_s, self._caught_up_s)

    def close(self) -> None:
        self._reader.close()

    def _take(self, entries: Iterable[Takeover | Committed]) -> None:
        for entry in entries:
            if isinstance(entry, Takeover):
                self.writer = entry.token
                self._tokens_seen.add(entry.token)
            else:
                self.writer = None if entry.commit.kind is Kind.RESIGN else entry.commit.token
                # The first snapshot can take seconds, and nobody can be using it yet.
                with self._guard if self.replica else nullcontext():
                    self.replica = Replica.advance(self.replica, self.address, entry)


def require_model(link: Link, address: Address) -> None:
    if not link.cluster.describe([address.state.topic]):
        raise no_model(address)


def require_head(link: Link, address: Address) -> Commit:
    require_model(link, address)
    if head := last_commit(link, address.state):
        return head
    raise no_model(address)


def no_model(address: Address) -> FatalError:
    return FatalError(
        f"there is no live model named {address.name!r}: the topic {address.state.topic!r} is"
        " missing or empty. --name is the name that `run` was given, or else its --topic"
    )


def read_live(link: Link, address: Address) -> Replica:
    """A live model as it is now. This writes nothing."""
    require_model(link, address)
    follower = Follower(link, address)
    follower.close()
    if follower.replica is None:
        raise no_model(address)
    return follower.replica

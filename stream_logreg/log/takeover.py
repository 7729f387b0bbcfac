"""Who holds the state log, and when an instance takes it over. No I/O.

Every reader of the log comes to the same `Tenure`, by these transitions:

    From       On                                          To
    any        a learner's takeover or commit              LEARNER
    any        a command's takeover or commit              COMMAND; a learner is interrupted
    any        a resignation                               VACANT
    COMMAND    a resignation that names that learner       OFFERED

An instance takes over once the log has stood still for `Contender.patience_s`:

    VACANT, or held or offered under a token of its own    at once
    OFFERED to another                                     two heartbeats
    LEARNER or COMMAND                                     --takeover-after

Patience only spares needless takeovers. Safety rests on Kafka's fencing alone.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

from stream_logreg.errors import UnavailableError
from stream_logreg.log.entries import Commit, Kind, Takeover

COMMAND_PREFIX = "command/"  # of the token of an operator's command


class Holder(Enum):
    VACANT = auto()
    LEARNER = auto()
    COMMAND = auto()
    OFFERED = auto()


class Tenure(NamedTuple):
    holder: Holder = Holder.VACANT
    token: str = ""  # the holder's, or that of the learner that is offered the log
    interrupted: str = ""  # a learner's token, if only commands have written since
    was_offered: bool = False  # to that learner, which has not taken the log back

    def after(self, entry: Takeover | Commit) -> Self:
        if not entry.token.startswith(COMMAND_PREFIX):
            new = type(self)(Holder.LEARNER, entry.token)
        else:
            interrupted = self.token if self.holder is Holder.LEARNER else self.interrupted
            new = self._replace(holder=Holder.COMMAND, token=entry.token, interrupted=interrupted)
        if isinstance(entry, Takeover) or entry.kind not in (Kind.RESIGN, Kind.REFUSED):
            return new
        if entry.successor:
            return type(self)(Holder.OFFERED, entry.successor, entry.successor, was_offered=True)
        return new._replace(holder=Holder.VACANT, token="")

    @property
    def successor(self) -> str | None:
        """The learner that a command hands the log back to. One that has passed up an offer may be
        dead, and gets no other."""
        return None if self.was_offered else self.interrupted or None


class Term(NamedTuple):
    """An instance's time as the learner."""

    token: str
    held_ms: int  # no later than the last that it is known to have written
    failure: UnavailableError | None = None  # which ended it


@dataclass
class Contender:
    """One instance of the service. It outlives each connection and each model in memory."""

    name: str  # which its tokens begin with
    takeover_after_s: float
    heartbeat_s: float
    term: Term | None = None  # until it has read who has written since
    _terms: int = 0
    _half_waited_for: str = ""  # the token of a command that it has waited for in vain

    def begin_term(self, now_ms: int) -> str:
        """Returns a new token."""
        self._terms += 1
        self.term = Term(f"{self.name}/{self._terms}", now_ms)
        return self.term.token

    def note_commit(self, began_ms: int) -> None:
        assert self.term
        self.term = Term(self.term.token, began_ms)

    def note_failure(self, error: UnavailableError) -> UnavailableError | None:
        """A failure in a term may be a command's doing, so it is kept until the log has told.
        Returns one that was kept before."""
        if not (term := self.term):
            return None
        self.term = term._replace(failure=error)
        return term.failure

    def note_half_waited(self, tenure: Tenure) -> None:
        """It has waited half its patience for this command, so only the other half is left."""
        self._half_waited_for = tenure.token

    def is_interrupted(self, tenure: Tenure) -> bool:
        return tenure.interrupted.startswith(self.name)

    def patience_s(self, tenure: Tenure) -> float:
        if tenure.holder is Holder.VACANT or tenure.token.startswith(self.name):
            return 0
        if tenure.holder is Holder.OFFERED:
            return 2 * self.heartbeat_s  # by then even an idle learner has taken the log back
        return self.takeover_after_s / (2 if tenure.token == self._half_waited_for else 1)

"""Which readings some fields and amounts give, in what order, and what each is called."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stream_logreg.arrays import Floats, Indices, record_type
from stream_logreg.model.entities.readings import (
    COUNT_SCALE,
    OF_AMOUNT,
    OF_FIELD,
    OF_PAIR,
    STEPS,
    UNKNOWN,
    Codes,
    Measure,
    rough_power,
)

Subject = tuple[str, ...]  # a field, or two in the order of their names

# `fields` has a bit for each member. Those are at `one` and `other`, which for a field are equal.
SUBJECT = record_type(fields="i8", one="i8", other="i8", first_reading="i8", end_reading="i8")

_WORDS = {
    Measure.GAP: ("pace", "time since its last event"),
    Measure.SHORT_COUNT: ("pace", "events lately"),
    Measure.COUNT: ("pace", "events for some time"),
    Measure.LONG_COUNT: ("pace", "events for a long time"),
    Measure.SHORT_RATE: ("labels", "positives among its last labels"),
    Measure.LONG_RATE: ("labels", "positives among its labels"),
    Measure.POSITIVE_GAP: ("labels", "time since its last positive"),
    Measure.POSITIVES: ("labels", "positives lately"),
    Measure.LAST_SCORES: ("scores", "its last scores"),
    Measure.USUAL_SCORE: ("scores", "its usual score"),
    Measure.RISK: ("scores", "sum of its recent probabilities"),
}
_OF_LABELS = {measure for measure, (side, _) in _WORDS.items() if side == "labels"}


class Aspect(NamedTuple):
    """Readings that count as one reason: a pair's, or one side of a field's history."""

    subject: Subject
    side: str  # "pace", "labels", "scores", "amount" or "pair"
    amount: str = ""


class HistoryReading(NamedTuple):
    subject: Subject
    measure: Measure
    amount: str = ""

    @property
    def aspect(self) -> Aspect:
        side = "pair" if self.subject[1:] else "amount" if self.amount else _WORDS[self.measure][0]
        return Aspect(self.subject, side, self.amount)

    def __str__(self) -> str:
        """
        >>> print(HistoryReading(("card",), Measure.EXCESS, "amount"))
        amount against this card's usual
        >>> print(HistoryReading(("card", "shop"), Measure.GAP))
        card with shop: time since its last event
        """
        title = " with ".join(self.subject)
        if not self.amount:
            return f"{title}: {_WORDS[self.measure][1]}"
        unit = ", in deviations" * (self.measure == Measure.DEVIATIONS)
        return f"{self.amount} against this {title}'s usual{unit}"

    def spelled(self, value: int) -> str:
        """What a whole value of it stands for."""
        if self.measure in (Measure.GAP, Measure.POSITIVE_GAP):
            return f"{2.0**value:.3g} usual gaps"
        if self.measure in (Measure.SHORT_RATE, Measure.LONG_RATE):
            return f"{2.0**value:.3g} times the usual odds"
        if self.measure == Measure.EXCESS:
            return f"{2.0**value:.3g} times"
        if self.measure == Measure.RISK:
            return f"{2.0**value - 1:.3g} base rates"
        if self.measure in (Measure.LAST_SCORES, Measure.USUAL_SCORE, Measure.DEVIATIONS):
            return str(value)
        return f"{(2.0**value - 1) / COUNT_SCALE:.3g}"


class Layout:
    def __init__(self, fields: list[str], amounts: list[str]) -> None:
        self.fields, self.amounts = fields, amounts
        pairs = list(combinations(sorted(fields), 2))
        self.subjects: list[Subject] = [*((each,) for each in fields), *pairs]
        self.readings: list[HistoryReading] = []
        self.records = np.zeros(len(self.subjects), SUBJECT)
        for place, subject in enumerate(self.subjects):
            first, members = len(self.readings), list(map(fields.index, subject))
            measures = list(Measure)[: OF_PAIR if subject[1:] else OF_FIELD]
            self.readings += [HistoryReading(subject, measure) for measure in measures]
            for amount in () if subject[1:] else amounts:
                self.readings += [
                    HistoryReading(subject, measure, amount)
                    for measure in list(Measure)[-OF_AMOUNT:]
                ]
            bits = sum(1 << each for each in members)
            self.records[place] = bits, members[0], members[-1], first, len(self.readings)
        self.aspects = list(dict.fromkeys(each.aspect for each in self.readings))
        self.aspect_of = np.array([self.aspects.index(each.aspect) for each in self.readings], int)
        self.of_labels = np.array([each.measure in _OF_LABELS for each in self.readings], bool)
        self.aspect_fields = self.records["fields"][
            [self.subjects.index(each.subject) for each in self.aspects]
        ]

    def folded(self, shares: Floats, codes: Codes) -> Floats:
        """Of events' aspects. All that comes of a value's being new goes to its first aspect."""
        shares = shares.copy()
        for field, first_reading in zip(self.fields, self.records["first_reading"], strict=False):
            first, *others = (
                at for at, each in enumerate(self.aspects) if each.subject == (field,)
            )
            [rows] = (codes[:, first_reading + Measure.GAP] == UNKNOWN).nonzero()
            shares[rows, first] += shares[np.ix_(rows, others)].sum(axis=1)
            shares[np.ix_(rows, others)] = 0
        return shares

    def reason(self, place: int, codes: Codes) -> str:
        """What an event's readings say of one of the `aspects`."""
        aspect = self.aspects[place]
        title = " with ".join(aspect.subject)
        own = codes[self.records["first_reading"][self.subjects.index(aspect.subject)] :]
        if own[Measure.GAP] == UNKNOWN:
            return f"{title}: never seen before"
        if aspect.side == "amount":
            return str(HistoryReading(aspect.subject, Measure.EXCESS, aspect.amount))
        if aspect.side == "scores":
            return f"{title}: its recent scores"
        if aspect.side == "labels":
            return f"{title}: {_counted(own[Measure.POSITIVES], 'positive')} lately"
        if aspect.side == "pair":
            return f"{title}: seen before"
        return f"{title}: {_counted(own[Measure.SHORT_COUNT], 'event')} lately"


def common_places(ours: Sequence[object], theirs: Sequence[object]) -> tuple[Indices, Indices]:
    """Where the items that both lists have stand in each."""
    places = {each: place for place, each in enumerate(theirs)}
    found = [(place, places[each]) for place, each in enumerate(ours) if each in places]
    own, other = np.array(found, np.int64).reshape(-1, 2).T
    return own, other


def _counted(code: int, noun: str) -> str:
    count = round((rough_power(max(code, 0) / STEPS) - 1) / COUNT_SCALE)
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"

"""When fields are chosen as entities, and when one is given up because its history says nothing.

Both happen at reviews. Those go by the age: the count of events whose features the state log holds,
since a follower must come to the same choice.
"""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from stream_logreg.arrays import Element, record_type
from stream_logreg.config.model import MAX_ENTITY_FIELDS
from stream_logreg.model.entities.sample import Sample
from stream_logreg.model.entities.sightings import MAX_AMOUNTS

# Reviews and choices come at doubling ages, and then at these intervals.
FIRST_REVIEW, REVIEW_INTERVAL, CHOICE_INTERVAL = 256, 2**14, 2**19
CANDIDATES = 4  # that one choice names
# A trial needs so many labels, and so many of each class for entities that were known.
TRIAL_LABELS, TRIAL_CLASS_LABELS = 2**15, 200
LEAST_GAIN = 0.001  # of those entities' loss
REST = 7  # after a trial that failed, none begins for so many times its length
_MAX_FAILURES = 1000  # that are remembered

# Labels are counted by class. `gain` is the loss that the field's history has saved.
TRIAL = record_type(
    gain="f8", known_loss="f8", labels=("f8", 2), known_labels=("f8", 2), began="f8", passed="f8"
)


class Schedule(Struct, frozen=True, forbid_unknown_fields=True):
    age: int = 0
    review_age: int = FIRST_REVIEW
    choice_age: int = FIRST_REVIEW
    failures: dict[str, int] = {}  # by field

    @property
    def is_sampling(self) -> bool:
        """Whether the next review makes a choice, from the events since the last."""
        return self.review_age >= self.choice_age

    def choosing_soon(self) -> Self:
        age = self.age + min(max(self.age, FIRST_REVIEW), REVIEW_INTERVAL)
        return structs.replace(self, review_age=age, choice_age=age)


class Wishes(NamedTuple):
    named: list[str]  # these are never given up
    finds_others: bool
    max_entities: int


class Choice(NamedTuple):
    fields: list[str]
    amounts: list[str]


def review(
    wishes: Wishes, schedule: Schedule, former: Choice, trials: NDArray[Element], sample: Sample
) -> tuple[Schedule, Choice]:
    """`trials` are those of the former fields. Each that is passed begins anew, at half weight."""
    age, choice_age, failures = schedule.age, schedule.choice_age, dict(schedule.failures)
    fields, amounts = list(former.fields), former.amounts
    for field, trial in zip(former.fields, trials, strict=True):
        if field in wishes.named or not _is_over(trial, wishes.max_entities):
            continue
        if trial.gain > LEAST_GAIN * trial.known_loss:
            for name in ("gain", "known_loss", "labels", "known_labels"):
                trial[name] /= 2
            trial.began, trial.passed = age, True
        else:
            fields.remove(field)
            failures[field] = failures.pop(field, 0) + 1
            choice_age = max(choice_age, age + REST * (age - int(trial.began)))

    if age >= choice_age:
        passed = {field for field, own in zip(former.fields, trials, strict=True) if own.passed}
        fields = _fields(wishes, fields, passed, failures, sample)
        amounts = _amounts(amounts, fields, sample)
        choice_age = age + min(age, CHOICE_INTERVAL)
    later = structs.replace(
        schedule,
        review_age=age + min(age, REVIEW_INTERVAL),
        choice_age=choice_age,
        failures=dict(list(failures.items())[-_MAX_FAILURES:]),
    )
    return later, Choice(fields, amounts if fields else [])


def _is_over(trial: Element, max_entities: int) -> bool:
    """Values that hardly ever come again are given until they could have filled the table."""
    labels = trial.known_labels if trial.labels.sum() < max_entities else trial.labels
    return bool(trial.labels.sum() >= TRIAL_LABELS and np.min(labels) >= TRIAL_CLASS_LABELS)


def _fields(
    wishes: Wishes,
    former: list[str],
    passed: Collection[str],
    failures: dict[str, int],
    sample: Sample,
) -> list[str]:
    """A field loses its history only to make way: one that has passed no trial for a likelier one,
    and any that events no longer have. So an outage erases nothing."""
    if not wishes.finds_others:
        return former
    kept = [each for each in former if each in wishes.named or each in passed]
    if len(kept) == MAX_ENTITY_FIELDS:
        kept = [each for each in kept if each in wishes.named or sample.has(each)]
    room = min(max(CANDIDATES - len(kept), 1), MAX_ENTITY_FIELDS - len(kept))
    chosen = sample.entities(room, kept, former, failures)
    wanted = list(dict.fromkeys([*kept, *chosen, *former]))[: len(kept) + room]
    return [each for each in dict.fromkeys([*former, *chosen]) if each in wanted]


def _amounts(former: list[str], fields: list[str], sample: Sample) -> list[str]:
    """Each stays while it is a number, since every entity's usual size of it would be lost. A whole
    number may pass for an entity too, and is then an amount only if nothing else is."""
    kept = filter(sample.is_numeric, former)
    ranked = list(dict.fromkeys([*kept, *sample.amounts(fields), *former]))
    wanted = ([each for each in ranked if each not in fields] or ranked)[:MAX_AMOUNTS]
    return [each for each in dict.fromkeys([*former, *wanted]) if each in wanted]

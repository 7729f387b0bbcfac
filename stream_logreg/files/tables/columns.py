"""What each column of a table is for, and a row as an event.

A column that a setting names in another letter case takes the setting's spelling. The event can
then be read from a topic with the same flags, by a service that knows nothing of tables.
"""

import itertools
import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from stream_logreg.arrays import objects
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.fields import CHANGE_MARKS, quote
from stream_logreg.events.records import BadEventError, Reason, Record, Records
from stream_logreg.events.selection import canonical, matcher, may_hold, patterns_of

# What pandas calls its row numbers, in CSV that it has read back and in Parquet.
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
_OTHER_ROLES = ("label", "id", "time", "label time", "weight", "condition")
_FEATURE_ROLES = ("", "number", "category", "text")
_encode = msgspec.json.Encoder().encode


class Column(NamedTuple):
    title: str  # as the file has it
    name: str  # as the event has it
    role: str  # one of `_OTHER_ROLES`, ignored, or how its feature is read, if a flag says


def plan_columns(
    header: list[str], model: ModelSettings, nested: Container[int] = ()
) -> list[Column]:
    """`nested` are the places of the columns that hold fields of their own."""
    settings, label_time = model.events, model.join.own_label_time
    titles = [
        canonical(title).strip() or f"column {place}" for place, title in enumerate(header, 1)
    ]
    columns = [Column(title, title, "ignored" * bool(_INDEX.fullmatch(title))) for title in titles]
    if not header[0].strip():
        columns[0] = columns[0]._replace(role="ignored")
    only = patterns_of(settings, "only")
    for place, title in enumerate(titles if only else ()):
        paths = [*only, f"{settings.features}.*", *model.paths]
        holds_some = place in nested and any(may_hold(title, each) for each in paths)
        if not (holds_some or any(place in places_of(each, titles) for each in only)):
            columns[place] = Column(title, title, "ignored")

    # A later role overrules an earlier one. Unless it is named, the parser asks about a weight.
    weight_role = "weight" if settings.weight else ""
    wanted = [
        *((name, "") for cross in settings.cross for name in cross.split(":")),
        *((name, "") for name in only),
        *((name, "category") for name in patterns_of(settings, "categorical")),
        *((name, "text") for name in patterns_of(settings, "text")),
        *((name, "number") for name in patterns_of(settings, "numeric")),
        *((name, "ignored") for name in patterns_of(settings, "ignore")),
        *([(label_time, "label time")] if label_time else []),
        (settings.time, "time"),
        *([] if settings.weight == "none" else [(settings.weight or "weight", weight_role)]),
        (settings.id, "id"),
        *((name, "label") for name in settings.label),
    ]
    for name, role in wanted:
        for place in places_of(name, titles):
            title, _, former = columns[place]
            is_dropped = former == "ignored" and role in _FEATURE_ROLES
            if not is_dropped:
                columns[place] = Column(title, title if "*" in name else name, role or former)

    for path in model.condition_paths:  # a field that is no feature may still select rows
        for place in (
            p for s in _starts_of(path) for p in places_of(settings.feature_name(s), titles)
        ):
            title, name, role = columns[place]
            if role == "ignored":
                columns[place] = Column(title, name, "condition")
            elif name == title and path.casefold() == title.casefold():
                columns[place] = Column(title, path, role)

    for place, title in enumerate(titles):
        if title in CHANGE_MARKS:  # no flag drops what says that a row is a delete
            columns[place] = Column(title, title, "")

    names = Counter(column.name for column in columns if column.role != "ignored")
    for name, count in names.items():
        if count > 1:
            which = [str(place) for place, column in enumerate(columns, 1) if column.name == name]
            raise FatalError(
                f"the columns {' and '.join(which)} are each named {quote(name)};"
                " rename one, or drop them with --ignore"
            )
    return columns


def places_of(name: str, titles: list[str]) -> list[int]:
    """
    >>> places_of("y", ["Y", "x"]), places_of("y", ["Y", "y"])
    ([0], [1])
    """
    exact = [place for place, title in enumerate(titles) if matcher(name)(title)]
    folded = name.casefold()
    return exact or [place for place, title in enumerate(titles) if title.casefold() == folded]


def _starts_of(path: str) -> Iterable[str]:
    return itertools.accumulate(path.split("."), "{}.{}".format)


def carried_places(
    paths: Iterable[str], columns: list[Column], settings: EventSettings
) -> dict[str, int]:
    """The place of each column that one of these paths names or goes through, as it spells it.

    >>> carried_places(["User.age", "no"], [Column("user", "user", "")], EventSettings())
    {'User': 0}
    """
    titles = [column.title for column in columns]
    found: dict[str, int] = {}
    for path in paths:
        for start in _starts_of(path):
            for name in (canonical(start), canonical(settings.feature_name(start))):
                for place in places_of(name, titles):
                    if titles[place].casefold() == name.casefold():  # `*` is no pattern here
                        found.setdefault(start, place)
    return found


def not_a_number(title: str, cell: str) -> BadEventError:
    subject = f"the column {quote(title)} has "
    return BadEventError.quoting(Reason.BAD_FEATURE, subject, cell, ", not a finite number")


def bad_row(offset: int, text: str, error: BadEventError) -> Record:
    return Record("", 0, offset, None, None, text.encode(), decoded=error.copy())


def with_bad_rows(records: Records, bad: list[Record]) -> Records:
    every = Records.concatenate([records, Records.of(bad)])
    return every.take(every.offsets.argsort())


class EventWriter:
    """Events are flat, unless the parser would then take them for something else."""

    def __init__(self, columns: list[Column], settings: EventSettings, nested: bool) -> None:
        """`nested` says that a column is a struct or list that holds the features."""
        self._path = settings.features
        self._nested = nested
        roles = {column.role for column in columns}
        has_features = not roles.isdisjoint(_FEATURE_ROLES)
        # Elsewhere, a labelled row whose features are all blank is an event with no features.
        self._may_hold_late_labels = "id" in roles and ("time" in roles or not has_features)
        self._not_features = {column.name for column in columns if column.role in _OTHER_ROLES}

    def records(
        self, offsets: Any, rows: list[dict[str, Any]], cells: list[dict[str, Any]]
    ) -> Records:
        """The rows hold no None. `cells` has what each carries, if any does."""
        for row in rows:
            only_blanks = not self._may_hold_late_labels and row.keys() <= self._not_features
            if only_blanks or (self._path in row and not self._nested):
                row[self._path] = {n: row.pop(n) for n in list(row) if n not in self._not_features}
        records = Records.of_lines(offsets, list(map(_encode, rows)))
        return replace(records, cells=objects(cells)) if any(cells) else records

"""Which way round an input's dates are written, where one such as 01/02/2024 cannot show that."""

import re
from collections import Counter, defaultdict
from datetime import date

import numpy as np

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.dates import mark_of, order_of, readings_of
from stream_logreg.events.document import read_documents
from stream_logreg.events.fields import as_text
from stream_logreg.events.paths import Document, leaves_of, take_scalars
from stream_logreg.events.records import Faults, Records
from stream_logreg.events.times import MAX_TIME_LENGTH, split
from stream_logreg.events.translator import flags_by_name

# Most inputs have no such date, and are not even decoded here.
_LOCAL_DATE = re.compile(rb"""["' ]\d\d?(?:[-.]|\\?/)\d\d?(?:[-.]|\\?/)\d\d(?:\d\d)?(?![\d.])""")
# As numbers, these could as well be seconds.
_DAY = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_DIGITS = {"%Y%m%d": re.compile(_DAY), "%Y%m%d%H": re.compile(_DAY + r"([01]\d|2[0-3])")}
_MAX_FIELDS, _TIMES_READ = 1000, 500
_LEAST_SHARE = 0.9  # of a field's values that are dates, so that a few may be mistyped


class _Field:
    def __init__(self) -> None:
        self.values = 0
        self.readings: Counter[str] = Counter()  # by format
        self.spans: dict[str, tuple[date, date]] = {}

    def add(self, text: str) -> None:
        self.values += 1
        for form, day in readings_of(split(text)[0]).items():
            if "%m" in form and not form.startswith("%Y"):
                first, last = self.spans.get(form, (day, day))
                self.spans[form] = min(first, day), max(last, day)
                self.readings[form] += 1

    def choices(self) -> list[str]:
        """The formats that read the most of it, if it holds dates."""
        most = max(self.readings.values(), default=0)
        if most < _LEAST_SHARE * self.values:
            return []
        spans = {f: b - a for f, (a, b) in self.spans.items() if self.readings[f] == most}
        # Any 31/01/24 could have its year first, but its dates would then be spread over decades.
        return [f for f in spans if not (f.startswith("%y") and spans[f] > min(spans.values()))]


class DateSurvey:
    """It keeps counts, so its memory does not grow with the input."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings, events = settings, settings.events
        self._is_needed = settings.derives or bool(settings.join.label_window)
        self.time_paths = {events.time, settings.join.labels_time or events.time}
        self._flags_of = flags_by_name(events)
        self._fields: dict[str, _Field] = defaultdict(_Field)
        self._times: list[str] = []

    def add(self, records: Records) -> None:
        if not self._is_needed:
            return
        head = records[: _TIMES_READ - len(self._times)]
        times = take_scalars(self._documents(head), self._settings.events.time)
        self._times += [as_text(each) if each is not None else "" for each in times]
        texts = (own or text for own, text in zip(records.decoded, records.values, strict=True))
        has_dates = [type(each) is bytes and bool(_LOCAL_DATE.search(each)) for each in texts]
        for document in self._documents(records.take(np.array(has_dates, bool))):
            for path, value in leaves_of(document):
                is_short = type(value) is str and 0 < len(value) <= MAX_TIME_LENGTH
                has_room = path in self._fields or len(self._fields) < _MAX_FIELDS
                if is_short and has_room and self._is_read(path):
                    self._fields[path].add(value.strip())

    @property
    def unsettled(self) -> dict[str, list[str]]:
        """The fields whose dates no `--time-format` settles, each with the formats that fit it."""
        given = self._settings.events.time_format
        orders, marks = set(map(order_of, given)), set(map(mark_of, given))
        found = {path: each.choices() for path, each in self._fields.items()}
        return {
            path: forms
            for path, forms in found.items()
            if forms and (mark_of(forms[0]) not in marks or orders.isdisjoint(map(order_of, forms)))
        }

    @property
    def formats(self) -> tuple[str, ...]:
        """Those that the data shows, and that nothing contradicts."""
        given = self._settings.events.time_format
        shown = sorted({forms[0] for forms in self.unsettled.values() if len(forms) == 1})
        orders = Counter(mark for mark, _ in {(mark_of(f), order_of(f)) for f in (*shown, *given)})
        times = list(filter(None, self._times))
        digits = [f for f, form in _DIGITS.items() if times and all(map(form.fullmatch, times))]
        return (*(each for each in shown if orders[mark_of(each)] == 1), *digits * (not given))

    @property
    def needs_more(self) -> bool:
        """Whether later records could settle a field."""
        marks = {mark_of(forms[0]) for forms in self.unsettled.values() if len(forms) == 1}
        return any(mark_of(forms[0]) not in marks for forms in self.unsettled.values())

    def _documents(self, records: Records) -> list[Document]:
        return read_documents(records, self._settings.paths, Faults())

    def _is_read(self, path: str) -> bool:
        events = self._settings.events
        if path in self.time_paths:
            return True
        flags = self._flags_of(events.feature_name(path))
        is_feature = flags is not None and not flags - {"only"} and path not in self._settings.paths
        return is_feature and self._settings.derives and events.interprets


def describe_formats(formats: tuple[str, ...]) -> str:
    return "the data shows " + " ".join(f"--time-format '{each}'" for each in formats)

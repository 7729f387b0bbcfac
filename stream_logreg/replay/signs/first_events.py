"""What the first events' own records show: values that are not read as their owner may think."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from stream_logreg.config.model import SPREADSHEET, EventSettings, ModelSettings
from stream_logreg.events.date_survey import DateSurvey
from stream_logreg.events.document import read_documents
from stream_logreg.events.fields import as_text, quote
from stream_logreg.events.numbers import read_number
from stream_logreg.events.paths import Document, leaves_of, take
from stream_logreg.events.records import Faults, Records
from stream_logreg.events.roles import RoleReader
from stream_logreg.events.times import TimeReader, format_choices
from stream_logreg.events.translator import flags_by_name
from stream_logreg.events.views import FIRST_REAL_TIME
from stream_logreg.files.tables.cells import Look, looks_of

_SERIAL_DAYS = 25_569, 73_050  # the years 1970 and 2100
_NAME_OF_A_DATE = re.compile(
    r"(?i)(^|[\W_])(date|datetime|timestamp|created|updated)($|[\W_])|_at$|(?-i:[a-z]Date$)"
)
_NAME_OF_A_VERSION = re.compile(r"(?i)(^|[\W_])ver$|version|build|release")
# Such as Row(a=1), {a -> 1}, array([1, 2]) and "a"=>"1".
_PACKED_TEXT = re.compile(r'(?s)[\w.]*[\[({].*(=|:|->|\d,).*[\])}]$|"[^"]*" ?=>')
_DATED_TEXT = re.compile(
    r"(?a)(?<![\w.])\d\d?([-/])(\d\d?|[A-Za-z]{3})\1\d\d(\d\d)?(?![\w-])|^/Date\("
)
_GROUPED_BY_POINTS = re.compile(r"\D{0,2}\d{1,3}(\.\d{3})*\D{0,2}")
_SHORT_TEXT, _LONG_TEXT = 50, 200
_FEWEST_VALUES, _MOSTLY = 12, 0.95
_FIELDS_SHOWN = 5


def cautions_of(records: Records, settings: ModelSettings) -> Iterator[str]:
    """They hold no value from an event."""
    (survey := DateSurvey(settings)).add(records)
    for path, forms in survey.unsettled.items():
        if _NAME_OF_A_VERSION.search(path):
            continue
        yield (
            f"The field {quote(path)} has dates that could be read in two ways, and those are not"
            f" read. Give {format_choices(forms)}, or write them as 2024-01-31."
        )
    documents = read_documents(records, settings.paths, Faults())
    yield from _of_other_rows(documents, settings.events.features)
    roles = RoleReader(settings, False).take(documents, records, Faults())
    if settings.events.time not in survey.unsettled:
        yield from _of_own_time(roles.times, settings)
    yield from _of_fields_beside(documents, roles.fields, settings)
    if settings.derives:
        fields = [own or flat for own, flat in zip(roles.fields, documents, strict=True)]
        yield from _of_values(fields, settings.events, survey.unsettled)


def _of_own_time(times: list[Any], settings: ModelSettings) -> Iterator[str]:
    events, given = settings.events, [each for each in times if each is not None]
    minutes, name = TimeReader(events.time_format).minutes(given), quote(events.time)
    is_read = events.interprets and settings.derives
    if 2 * minutes.count(None) > len(given):
        if not is_read or any(re.search(r"\d", as_text(each)) for each in given):
            yield f"The field {name} holds no time that can be read. See --time and --time-format."
    elif not given or max(filter(None, minutes)) >= FIRST_REAL_TIME:
        return
    elif _are_serial_days(given):
        yield (
            f"The field {name} is read as seconds since 1970. If it is a spreadsheet's count of"
            f" days, give --time-format {SPREADSHEET}."
        )
    elif not (is_read or settings.join.label_window) and minutes != sorted(minutes, key=str):
        yield f"The field {name} is taken for the event's time, and is no feature. See --time."


def _of_fields_beside(
    documents: list[Document], fields: list[Any], settings: ModelSettings
) -> Iterator[str]:
    """An envelope has a few words and whole numbers beside the features. A flat event that has a
    field of that name has more."""
    events, flags_of = settings.events, flags_by_name(settings.events)
    named = {each.partition(".")[0] for each in (*settings.paths, *settings.condition_paths)}
    for beside, held in zip(documents, fields, strict=True):
        unread = [key for key in beside if key not in named and flags_of(key) is not None]
        if held and unread and events.features == EventSettings().features:
            has_sizes = any(type(beside[key]) is float and beside[key] % 1 for key in unread)
            if has_sizes or type(held) is not dict or len(unread) > len(held):
                yield (
                    f"Fields beside 'features' are not read: {listed(unread)}. If it is only one"
                    " of the event's fields, give --features none."
                )
                return


def _of_other_rows(documents: list[Document], features: str) -> Iterator[str]:
    if features.endswith(".0") and any(take(documents, features[:-1] + "1", remove=False)):
        yield f"Some records have several rows, and --features {features} reads only the first."


def _of_values(fields: list[Any], settings: EventSettings, known: Collection[str]) -> Iterator[str]:
    """Nothing is said of the dates of the fields that are `known` to be in doubt."""
    columns, flags_of = defaultdict(list), flags_by_name(settings)
    for path, value in (leaf for each in fields for leaf in leaves_of(each)):
        columns[path].append(value)
    for path, values in columns.items():
        if flags_of(path) is None or "categorical" in (flags_of(path) or ()):
            continue
        if _NAME_OF_A_DATE.search(path) and _are_serial_days(values):
            yield (
                f"The field {quote(path)} may be a spreadsheet's count of days. Write it as"
                " 2024-01-31, and the model also learns from its weekday and month."
            )
        if settings.interprets and _mixes_decimal_marks(values):
            yield (
                f"The field {quote(path)} has decimal commas, and values such as 1.234 or 1,234"
                " that are read with a decimal point. Send it as a JSON number."
            )
        texts = [each for each in values if type(each) is str]
        is_plain = not {"text", "numeric"} & (flags_of(path) or set()) and settings.interprets
        is_known = any(each == path or each.endswith(f".{path}") for each in known)
        if is_plain and len(set(texts)) >= _FEWEST_VALUES and not is_known:
            yield from (f"The field {quote(path)} {each}" for each in _of_texts(texts, settings))


def _of_texts(texts: list[str], settings: EventSettings) -> Iterator[str]:
    def are_mostly(test: Callable[[str], object]) -> bool:
        return sum(map(bool, map(test, texts))) >= _MOSTLY * len(texts)

    times, looks = TimeReader(settings.time_format), Counter(looks_of(texts))
    units = {re.sub(r"[\d.,]", "", each) for each in texts}
    if are_mostly(lambda text: _PACKED_TEXT.match(text[:_LONG_TEXT] + text[-1:])):
        yield "seems to hold other fields, and is read only as words. Write it as JSON."
    elif are_mostly(
        lambda t: len(t) < _SHORT_TEXT and _DATED_TEXT.search(t) and not times.feature(t)
    ):
        yield "seems to hold times, and is read only as words. Write it as 2024-01-31T14:30."
    elif looks[Look.MEASURE] >= _MOSTLY * len(texts) and len(set(texts)) >= _FEWEST_VALUES * len(
        units
    ):
        yield "has numbers with text attached, and is read only as words. Send the number alone."
    elif looks[Look.WHOLE] and looks[Look.EITHER] and are_mostly(_GROUPED_BY_POINTS.fullmatch):
        yield "has values such as 1.234, read with a decimal point. Send it as a JSON number."


def _are_serial_days(values: list[Any]) -> bool:
    numbers = (read_number(as_text(each), "point") or 0 for each in values)
    return all(_SERIAL_DAYS[0] <= each < _SERIAL_DAYS[1] for each in numbers)


def _mixes_decimal_marks(values: list[Any]) -> bool:
    texts = {each for each in values if type(each) is str and len(each) < _SHORT_TEXT}
    if not any("," in each for each in texts):
        return False
    readings = [(read_number(each, "point"), read_number(each, "comma")) for each in texts]
    has_commas = any(point is None and comma is not None for point, comma in readings)
    return has_commas and any(None not in pair and pair[0] != pair[1] for pair in readings)


def listed(names: list[str]) -> str:
    return ", ".join(map(quote, names[:_FIELDS_SHOWN])) + ", ..." * (len(names) > _FIELDS_SHOWN)

"""The features that a user would make by hand for a peer. Our model never sees them.

Text becomes its lower-case words, and a timestamp its hour, weekday and month. A field's kind is
decided from the whole stream, as by someone who has looked at the data.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

MAX_CATEGORY_PHRASES = 500  # more distinct phrases than this are text, and not a menu of choices
EPOCH_SECONDS = range(631_152_000, 2_208_988_800)  # 1990 to 2040

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_SEPARATOR = re.compile(r"[ |]")
_WORD = re.compile(r"[\w']+")


def by_hand(events: list[dict]) -> list[dict]:
    """The events with text and timestamps as lists of tokens. Other fields stay as they are."""
    distinct = defaultdict(set)
    for event in events:
        for name, value in event["features"].items():
            if value is not None and not isinstance(value, list):
                distinct[name].add(value)
    readers = {name: reader for name, values in distinct.items() if (reader := _reader(values))}

    def read(features: dict) -> dict:
        present = (name for name in readers if features.get(name) is not None)
        return features | {name: readers[name](features[name]) for name in present}

    return [{"features": read(event["features"]), "label": event["label"]} for event in events]


def _reader(values: set) -> Callable[..., list[str]] | None:
    if all(isinstance(value, int) and value in EPOCH_SECONDS for value in values):
        return lambda seconds: _parts(datetime.fromtimestamp(seconds, UTC))
    if not all(isinstance(value, str) for value in values):
        return None
    if all(map(_ISO_DATE.fullmatch, values)):
        return lambda text: _parts(datetime.fromisoformat(text))
    if sum(bool(_SEPARATOR.search(value)) for value in values) > MAX_CATEGORY_PHRASES:
        return lambda text: _WORD.findall(text.lower())
    return None


def _parts(time: datetime) -> list[str]:
    return [f"hour {time.hour}", f"weekday {time.weekday()}", f"month {time.month}"]

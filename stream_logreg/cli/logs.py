"""Logs on standard error, as text or JSON. They hold no secret, no value from an event, and no
control character."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from stream_logreg.printable import printable

log = logging.getLogger("stream_logreg")

BURST = 10
BURST_WINDOW_S = 60.0


def start(log_format: str) -> None:
    ours, others = logging.StreamHandler(), logging.StreamHandler()
    for handler in (ours, others):
        handler.addFilter(RateLimit())
        handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    log.handlers = [ours]
    log.setLevel(logging.INFO)
    # Python would print a library's warnings raw, such as aiohttp's of a bad request.
    others.setLevel(logging.WARNING)
    logging.lastResort = others


def report(error: Exception) -> None:
    if any(isinstance(handler.formatter, JsonFormatter) for handler in log.handlers):
        log.error("%s", error)
    else:
        print(printable(f"stream-logreg: {error}"), file=sys.stderr)


class RateLimit(logging.Filter):
    """Lets through `BURST` lines a minute from each place in the code, and counts the rest."""

    def __init__(self) -> None:
        self._windows: dict[tuple[str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        opened_s, count = self._windows.get(place, (record.created, 0))
        if record.created - opened_s >= BURST_WINDOW_S:
            if count > BURST:
                record.msg = f"{record.msg} ({count - BURST} lines like this were left out)"
            opened_s, count = record.created, 0
        self._windows[place] = opened_s, count + 1
        return count < BURST


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = self.formatTime(record, "%Y-%m-%dT%H:%M:%S")
        return f"{time} {record.levelname} {_message(record)}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level = record.levelname.lower()
        return json.dumps({"time": time, "level": level, "message": _message(record)})


def _message(record: logging.LogRecord) -> str:
    """Of an exception it gives the type and the place, since its text may quote a request."""
    message = record.getMessage()
    if record.exc_info and (error := record.exc_info[1]):
        frames = traceback.extract_tb(error.__traceback__)[-1:]
        message += f": {type(error).__name__}"
        message += "".join(f" at {each.filename}:{each.lineno}" for each in frames)
    return printable(message)

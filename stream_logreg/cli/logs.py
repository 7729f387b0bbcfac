"""Logs on standard error, as text or JSON. They hold no secret and no value from an event."""

import json
import logging
import sys
from datetime import UTC, datetime

log = logging.getLogger("stream_logreg")

BURST = 10
BURST_WINDOW_S = 60.0


def start(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
    handler.setFormatter(JsonFormatter() if log_format == "json" else text)
    log.handlers = [handler]
    log.setLevel(logging.INFO)


def report(error: Exception) -> None:
    if any(isinstance(handler.formatter, JsonFormatter) for handler in log.handlers):
        log.error("%s", error)
    else:
        print(f"stream-logreg: {error}", file=sys.stderr)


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


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level = record.levelname.lower()
        return json.dumps({"time": time, "level": level, "message": record.getMessage()})

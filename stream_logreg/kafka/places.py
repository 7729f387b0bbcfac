"""A place in a stream, as a person names it: a time, an age, or offsets."""

import re
from datetime import UTC, datetime

from stream_logreg.config.base import parse_duration
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.kafka.protocol import Cluster, Offsets

_OFFSETS = re.compile(r"\d+:\d+(,\d+:\d+)*")


def parse_moment_ms(flag: str, text: str, now_ms: int, other_forms: str) -> int:
    """
    >>> [parse_moment_ms("--to", text, 90_000, "") for text in ("1m", "1970-01-01T00:00:30Z")]
    [30000, 30000]
    """
    try:
        return max(0, now_ms - round(parse_duration(text).total_seconds() * 1000))
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SettingError(
            f"{flag} {text}: give a time such as 2026-03-01T12:00Z, an age such as 7d,"
            f" or {other_forms}"
        ) from None
    return max(
        0, round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)
    )


def show_moment(time_ms: int) -> str:
    """
    >>> show_moment(30_001)
    '1970-01-01T00:00:30.001Z'
    """
    moment = datetime.fromtimestamp(time_ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def locate(
    cluster: Cluster, flag: str, text: str, topic: str, defaults: Offsets, now_ms: int
) -> Offsets:
    """`defaults` with the partitions that `text` speaks of moved. Offsets speak of `topic` only."""
    own = {partition.number: partition for partition in defaults if partition.topic == topic}
    if text.isdecimal():
        return defaults | dict.fromkeys(own.values(), int(text))
    if _OFFSETS.fullmatch(text):
        pairs = {int(number): int(at) for number, at in re.findall(r"(\d+):(\d+)", text)}
        if unknown := pairs.keys() - own.keys():
            raise FatalError(f"{flag} {text}: the topic {topic!r} has no partition {min(unknown)}")
        return defaults | {own[number]: offset for number, offset in pairs.items()}
    others = "offsets such as 500 or 0:500,1:730"
    return cluster.offsets_at(defaults, parse_moment_ms(flag, text, now_ms, others))

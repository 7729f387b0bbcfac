"""How much of the state log to keep, and where that allows it to be cut."""

import math
import re
from dataclasses import dataclass

from stream_logreg.config.base import parse_duration
from stream_logreg.errors import SettingError
from stream_logreg.log.entries import SnapshotRef

# A commit lists the places to cut, so they are thinned to about this many.
_MARKS = 32
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT]?)(i?)B", re.IGNORECASE)


@dataclass(frozen=True)
class History:
    """Whichever of the two is less. The last two snapshots are kept regardless."""

    age_ms: int = 24 * 3600 * 1000
    size_bytes: int = 5 * 10**9

    @classmethod
    def parse(cls, text: str) -> "History":
        """
        >>> History.parse("20GB, 1h")
        History(age_ms=3600000, size_bytes=20000000000)
        """
        limits = {}
        for part in text.split(","):
            if (size := _SIZE.fullmatch(part.strip())) and float(size[1]):
                base = 1024 if size[3] else 1000
                power = " KMGT".index(size[2].upper() or " ")
                limits["size_bytes"] = math.ceil(float(size[1]) * base**power)
                continue
            try:
                limits["age_ms"] = round(parse_duration(part.strip()).total_seconds() * 1000)
            except ValueError as error:
                raise SettingError(f"--history: {error}, or a size such as 5GB") from None
        return cls(**limits)

    def retained(self, marks: list[SnapshotRef], newest: SnapshotRef) -> list[SnapshotRef]:
        """The marks to keep once `newest` is written. The log can be cut below the first."""
        marks = [*marks, newest]
        if len(marks) > 3 and self._share(marks[-4], marks[-3]) < 1 / _MARKS:
            del marks[-3]
        end_bytes = newest.log_bytes + newest.size_bytes
        while len(marks) > 2 and (
            end_bytes - marks[0].log_bytes > self.size_bytes
            # A state of the greatest age needs the snapshot before it.
            or newest.time_ms - marks[1].time_ms > self.age_ms
        ):
            del marks[0]
        return marks

    def _share(self, earlier: SnapshotRef, later: SnapshotRef) -> float:
        return max(
            (later.time_ms - earlier.time_ms) / self.age_ms,
            (later.log_bytes - earlier.log_bytes) / self.size_bytes,
        )

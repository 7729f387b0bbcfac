"""When the state log gets a snapshot, how much of it is kept, and so where it can be cut."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from stream_logreg.config.base import parse_duration
from stream_logreg.errors import SettingError
from stream_logreg.log.entries import SnapshotRef

# A commit lists the places to cut, so they are thinned to about this many.
_PLACES = 32
# Below this, a snapshot of a small model would save a restore nothing.
MIN_BYTES_BETWEEN_SNAPSHOTS = 16 * 2**20
# What a restore may spend on repeating commits. A huge model gets as long as it takes to load.
MAX_WORK_S = 7.0
_LOADED_BYTES_A_SECOND = 25e6
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT]?)(i?)B", re.IGNORECASE)


class Tail(NamedTuple):
    """The commits since the latest snapshot."""

    size_bytes: int
    work_s: float
    age_ms: int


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

    def snapshot_is_due(self, tail: Tail, state_bytes: int) -> bool:
        """Once the tail outweighs the state, or is slow to repeat, or is a fair part of all that
        may be kept, since the log can be cut only at a snapshot."""
        least_bytes = min(MIN_BYTES_BETWEEN_SNAPSHOTS, self.size_bytes / 8)
        return (
            tail.size_bytes > max(state_bytes, least_bytes)
            or tail.work_s > max(MAX_WORK_S, state_bytes / _LOADED_BYTES_A_SECOND)
            or tail.age_ms > max(self.age_ms / 8, 60_000)
        )

    def retained(self, snapshots: list[SnapshotRef]) -> list[SnapshotRef]:
        """Those to keep, of which the last is new. The log can be cut below the first."""
        kept, newest = list(snapshots), snapshots[-1]
        if len(kept) > 3 and self._share(kept[-4], kept[-3]) < 1 / _PLACES:
            del kept[-3]
        end_bytes = newest.log_bytes + newest.size_bytes
        while len(kept) > 2 and (
            end_bytes - kept[0].log_bytes > self.size_bytes
            # A state of the greatest age needs the snapshot before it.
            or newest.time_ms - kept[1].time_ms > self.age_ms
        ):
            del kept[0]
        return kept

    def _share(self, earlier: SnapshotRef, later: SnapshotRef) -> float:
        return max(
            (later.time_ms - earlier.time_ms) / self.age_ms,
            (later.log_bytes - earlier.log_bytes) / self.size_bytes,
        )

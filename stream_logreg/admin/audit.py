"""Proof that a live model is what its input made it: learn that input again, and compare."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.events.records import Record
from stream_logreg.kafka.protocol import Offsets, Partition, Reader
from stream_logreg.kafka.stream import MAX_BATCH_RECORDS, Decode
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind
from stream_logreg.log.follower import require_head
from stream_logreg.log.inputs import is_still_held, offsets_in
from stream_logreg.log.reader import POLL_S, STALL_S, Link, commits_in, start_of
from stream_logreg.log.replica import Replica
from stream_logreg.store.format import decode_change, decode_snapshot, fingerprint


@dataclass
class Audit:
    from_commit: int
    from_step: int
    to_commit: int = 0
    to_step: int = 0
    records: int = 0
    fingerprint: str = ""
    live_fingerprint: str = ""
    # Rollbacks, promotions and resets. The states that they put in place are taken on trust.
    replacements: list[int] = field(default_factory=list)
    fault: str | None = None  # what is wrong with `to_commit`


def audit(
    link: Link,
    address: Address,
    since_ms: int,
    decode: Decode | None,
    show_progress: Callable[[float], None],
) -> Audit:
    """Starts from the oldest snapshot, of `since_ms` or later, whose input is still there."""
    newest = require_head(link, address)
    commits = commits_in(link, address.state, start_of(link, address.state))
    inputs = _Inputs(link, decode)
    for first, payload in commits:
        if (
            first.holds_snapshot
            and payload
            and first.time_ms >= since_ms
            and is_still_held(link.cluster, first.inputs)
        ):
            break
    else:
        raise FatalError(
            "there is nothing to audit from: no retained snapshot is both recent enough and"
            " followed by input that the topic still holds"
        )

    live, ours = Replica(address, first, payload), decode_snapshot(payload, "the log").pipeline
    result = Audit(first.number, first.step)
    for committed in commits:
        before, (commit, payload) = live.head, committed
        live.apply(committed)
        if commit.kind is Kind.REPLACE and payload:
            ours = decode_snapshot(payload, "the log").pipeline
            result.replacements.append(commit.number)
        elif commit.kind is Kind.LEARN and payload:
            records = inputs.learned_by(commit, before)
            if records is None:
                result.fault = "the records in its input ranges are not those that it counted"
                break
            ours.step(records)
            result.records += len(records)
            if fingerprint(ours.take_changes()) != fingerprint(decode_change(payload, "the log")):
                result.fault = "learning its input again gives other weights"
                break
        show_progress((commit.number - first.number) / max(newest.number - first.number, 1))

    result.to_commit, result.to_step = live.head.number, live.head.step
    result.fingerprint = fingerprint(ours.snapshot())
    result.live_fingerprint = fingerprint(live.pipeline.snapshot())
    if result.fingerprint != result.live_fingerprint and not result.fault:
        result.fault = "the model that it leaves is not the one learned again"
    return result


class _Inputs:
    """Reads the input topics, one commit's ranges after another."""

    def __init__(self, link: Link, decode: Decode | None) -> None:
        self._link = link
        self._decode = decode
        self._reader: Reader | None = None
        self._next: Offsets = {}
        self._fetched: dict[Partition, deque[Record]] = defaultdict(deque)

    def learned_by(self, commit: Commit, before: Commit) -> list[Record] | None:
        """The commit's records in its order, or None if the topics do not bear it out."""
        ends, earlier = offsets_in(commit.inputs), offsets_in(before.inputs)
        self._fetch({partition: earlier.get(partition, 0) for partition in ends}, ends)
        ranges: list[deque[Record]] = []
        for partition in sorted(ends):
            fetched, within = self._fetched[partition], deque[Record]()
            while fetched and fetched[0].offset < ends[partition]:
                within.append(fetched.popleft())
            ranges.append(within)
        try:
            records = [ranges[at].popleft() for at, count in commit.order for _ in range(count)]
        except IndexError:
            return None
        if self._decode:
            self._decode(records)
        return None if any(ranges) else records

    def _fetch(self, starts: Offsets, ends: Offsets) -> None:
        cluster, clock = self._link.cluster, self._link.clock
        if self._reader is None or starts != self._next:
            if self._reader:
                self._reader.close()
            self._reader = cluster.reader(starts)
            self._fetched.clear()
        reader, self._next = self._reader, ends
        if any(reader.position(partition) < end for partition, end in ends.items()):
            # A range that reaches past the topic's end must fail the audit, not stall it.
            ends = {part: min(end, ends[part]) for part, end in cluster.end_offsets(ends).items()}
        moved_s = clock.monotonic_s()
        while behind := {part for part, end in ends.items() if reader.position(part) < end}:
            full = {part for part, held in self._fetched.items() if len(held) > MAX_BATCH_RECORDS}
            reader.pause(full - behind)
            for partition, records in reader.poll(POLL_S).items():
                self._fetched[partition] += records
                moved_s = clock.monotonic_s()
            if clock.monotonic_s() - moved_s > STALL_S:
                raise UnavailableError(f"{min(behind)} has given nothing for {STALL_S:g} s")

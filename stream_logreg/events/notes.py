"""What an event takes to its outcome, and no model reads: the score that `serve --record` gave it,
and its carried fields. Each is JSON, or None."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from stream_logreg.arrays import Indices, Objects, lengths, objects
from stream_logreg.events.event import NOTES
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.records import BadEventError, Faults, Reason, Records

SERVED_HEADER = "stream_logreg_served"
_MAX_SERVED_BYTES = 4096


class Served(Struct, gc=False):
    name: str  # of the live model, since others may read the same topic
    model: str  # the published one, or a challenger
    kind: str  # its `--model`
    request: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]  # a hash of the event and its id
    time_ms: Annotated[int, Meta(ge=0, le=2**62)]  # of the request, since the write may be late
    step: Annotated[int, Meta(ge=0, le=2**62)]
    logits: list[Annotated[float, Meta(ge=-1e100, le=1e100)]]  # by output


read_served = msgspec.json.Decoder(Served).decode


def served_in(headers: Objects, faults: Faults) -> Objects:
    """Of some records. A header that `serve` cannot have written is a fault."""
    found = np.empty(len(headers), object)
    for row in np.flatnonzero(headers).tolist():
        if (text := dict(headers[row]).get(SERVED_HEADER)) is not None:
            try:
                read_served(text[:_MAX_SERVED_BYTES])
                found[row] = text[:_MAX_SERVED_BYTES]
            except ValueError:
                fault = f"the header {SERVED_HEADER} is not as `serve --record` writes it"
                faults.note(row, BadEventError(Reason.MALFORMED, fault))
    return found


def as_requested(records: Records) -> Records:
    """Each that was recorded has the time of its request for a timestamp."""
    if not any(served := served_in(records.headers, Faults())):
        return records
    times_ms = records.times_ms.copy()
    times_ms[served.astype(bool)] = [read_served(each).time_ms for each in served if each]
    return replace(records, times_ms=times_ms)


def carried_of(columns: Mapping[str, Objects]) -> Objects:
    rows = zip(*(each.tolist() for each in columns.values()), strict=True)
    return objects([encode_json(dict(zip(columns, row, strict=True))) for row in rows])


def sizes_of(features: Objects, notes: Objects) -> Indices:
    """What events take while they wait: their features in the first view, and their notes."""
    sizes = lengths(features[:, 0])
    return sizes + sum(map(lengths, notes.T)) * (sizes > 0) if any(notes.flat) else sizes


def stored(notes: Objects) -> list[list[bytes | None]]:
    """By column, or else empty if there is none."""
    return list(notes.T.tolist()) if any(notes.flat) else []


def restored(columns: list[list[bytes | None]], count: int) -> Objects:
    """Raises `ValueError` if they are of other events."""
    notes = np.empty((count, NOTES), object)
    if columns:
        notes[:] = np.column_stack(list(map(objects, columns)))
    return notes

"""Snapshots and a commit's events as bytes: versioned, checksummed, and never pickle.

    8 bytes  "SLOGREG\\n"
    2 bytes  format version, big-endian
    32 bytes SHA-256 of the rest
    the rest one MessagePack object under Zstandard: a `_Snapshot`, or a list of `_Event`

A snapshot in the state log and a model file are the same bytes.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import numpy as np
import zstandard

from stream_logreg.arrays import StoredArray
from stream_logreg.errors import FatalError
from stream_logreg.events.event import NO_TICKET, Arrival, Event, Labels, teaches
from stream_logreg.events.fields import as_text
from stream_logreg.events.views import NO_FEATURES
from stream_logreg.model.model import Model, SavedModel
from stream_logreg.model.rule import RULE_VERSION
from stream_logreg.pipeline import Pipeline, SavedPipeline
from stream_logreg.result import StepResult
from stream_logreg.store import migration
from stream_logreg.store.provenance import Provenance

FORMAT_VERSION = 2

_MAGIC = b"SLOGREG\n"
_VERSION, _CHECKSUM, _BODY = slice(8, 10), slice(10, 42), slice(42, None)


class Snapshot(NamedTuple):
    pipeline: Pipeline
    provenance: Provenance = Provenance()


class _Snapshot(msgspec.Struct, forbid_unknown_fields=True):
    pipeline: SavedPipeline
    provenance: Provenance


class _Event(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    features: bytes | None
    labels: Labels | None
    weight: float = 1.0
    # Only a join needs these two.
    id: str | None = None
    arrival: Arrival | None = None
    views: tuple[bytes, ...] = ()  # for challengers


_encode = msgspec.msgpack.Encoder().encode
_decode_events = msgspec.msgpack.Decoder(list[_Event]).decode


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return encode_with_digest(snapshot)[0]


def encode_with_digest(snapshot: Snapshot) -> tuple[bytes, int]:
    """With its `state_digest`. Learning waits for both, so the join is encoded only once."""
    saved = snapshot.pipeline.save()
    join = _encode(saved.join)
    body = _Snapshot(msgspec.structs.replace(saved, join=msgspec.Raw(join)), snapshot.provenance)
    return _seal(body), _digest(join, saved)


def decode_snapshot(data: bytes | bytearray, source: str) -> Snapshot:
    """`source` names the file or the commit in errors."""
    version, body = _unseal(data, source)
    with _understanding(source):
        if version < FORMAT_VERSION:
            return Snapshot(*migration.read_snapshot(body))
        stored = msgspec.msgpack.decode(zstandard.decompress(body), type=_Snapshot)
        if any(model.rule_version > RULE_VERSION for model in _models_in(stored.pipeline)):
            raise ValueError("it learns by a later rule")
        return Snapshot(Pipeline.restore(stored.pipeline), stored.provenance)


def encode_events(result: StepResult) -> bytes:
    """What a follower needs to repeat a step. Empty if the step changed nothing."""
    if result.settings.join.label_window is None:
        logged = [
            _Event(e.features, e.labels, e.weight, views=e.views) for e in result.events if e.learns
        ]
    else:
        logged = list(map(_logged_for_join, result.events))
    return _seal(logged) if logged else b""


def _logged_for_join(e: Event) -> _Event:
    """Every event moves the clock, but only one that is learned or waits needs its features."""
    is_only_scored = e.features is not None and not e.learns and e.ticket == NO_TICKET
    features, views = (NO_FEATURES, ()) if is_only_scored else (e.features, e.views)
    event_id = None if e.id is None else as_text(e.id)
    return _Event(features, e.labels, e.weight, event_id, e.arrival, views)


def decode_commit(data: bytes | bytearray, source: str) -> Callable[[Pipeline], int | None]:
    """A function that repeats the commit on a pipeline, and gives its digest if it has one."""
    version, body = _unseal(data, source)
    with _understanding(source):
        if version < FORMAT_VERSION:
            return migration.read_commit(body)
        events = [
            Event(
                None,
                e.id,
                e.features,
                e.labels,
                e.weight,
                teaches(e.labels, e.weight),
                e.arrival,
                views=e.views,
            )
            for e in _decode_events(zstandard.decompress(body))
        ]
    return lambda pipeline: step_digest(pipeline, pipeline.apply(events))


def step_digest(pipeline: Pipeline, result: StepResult) -> int:
    """A CRC of every logit that a follower computes too, and of what every event changes."""
    rows = result.batch.learns | (result.batch.tickets != NO_TICKET)
    digest = zlib.crc32(pipeline.pending.to_bytes(8))
    logits = [each.forecasts.lane_logits[rows] for each in result.models.values()]
    logits += [each.forecasts.lane_logits for each in result.trials.values()]
    for model, lane_logits in zip(pipeline.every_model, logits, strict=False):
        table, *others = model.parameters
        for array in (lane_logits, table[0], *others):
            digest = zlib.crc32(array.tobytes(), digest)
    return digest


def state_digest(pipeline: Pipeline) -> int:
    """A CRC of all that events can change. Settings, scores and a snapshot's layout are not."""
    saved = pipeline.save()
    return _digest(_encode(saved.join), saved)


def _digest(join: bytes, saved: SavedPipeline) -> int:
    digest = zlib.crc32(join)
    for model in _models_in(saved):
        digest = zlib.crc32(model.names, digest)
        groups = model.parameters, model.waiting, model.deriver
        for array in (model.streaks, *(each for group in groups for each in group.values())):
            digest = zlib.crc32(array.data, digest)
    return digest


def _models_in(saved: SavedPipeline) -> list[SavedModel]:
    return [*saved.models.values(), *(each.model for each in saved.challengers.values())]


def fingerprint(model: Model) -> str:
    """A hash of what was learned. Offsets, settings and waiting events do not count."""
    digest = hashlib.sha256(_encode(model.vocabulary.save()))
    arrays = model.parameters._asdict() | {
        "table": model.table,
        "rows": np.arange(len(model.table)),
    }
    if model.deriver:
        arrays |= {f"deriver/{name}": each for name, each in model.deriver.save().items()}
    for name, array in sorted(arrays.items()):
        digest.update(_encode((name, array.shape)))
        digest.update(StoredArray.of(array).data)
    return digest.hexdigest()[:32]


def _seal(content: object) -> bytes:
    body = zstandard.compress(_encode(content), level=1)
    return b"".join([_MAGIC, FORMAT_VERSION.to_bytes(2), hashlib.sha256(body).digest(), body])


def _unseal(data: bytes | bytearray, source: str) -> tuple[int, memoryview]:
    if not data.startswith(_MAGIC):
        raise FatalError(f"{source} is not a stream-logreg model")
    version, body = int.from_bytes(data[_VERSION]), memoryview(data)[_BODY]
    if len(body) and not 1 <= version <= FORMAT_VERSION:
        raise FatalError(
            f"{source} has format version {version}, and this release reads up to"
            f" {FORMAT_VERSION}: it is damaged, or needs a newer stream-logreg"
        )
    if hashlib.sha256(body).digest() != data[_CHECKSUM]:
        raise FatalError(f"{source} is truncated or altered: its checksum does not match")
    return version, body


@contextmanager
def _understanding(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, zstandard.ZstdError) as error:
        raise FatalError(f"{source} is damaged, or needs a newer stream-logreg: {error}") from None

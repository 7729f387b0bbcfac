"""Snapshots and a commit's events as bytes: versioned, checksummed, and never pickle.

    8 bytes  "SLOGREG\\n"
    2 bytes  format version, big-endian
    32 bytes SHA-256 of the rest and, from format 3 on, of the version after it
    the rest one MessagePack object under Zstandard: a `_Snapshot`, or `_Events`

A snapshot in the state log and a model file are the same bytes.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np
import zstandard

from stream_logreg.arrays import StoredArray
from stream_logreg.errors import FatalError
from stream_logreg.events.event import NO_TICKET, Arrival, Event, Labels, teaches
from stream_logreg.events.views import NO_FEATURES
from stream_logreg.features.derived.profile import LULL
from stream_logreg.join.state import stored_id
from stream_logreg.model.layout import DEBT, without_spares
from stream_logreg.model.model import Model, SavedModel
from stream_logreg.model.rule import RULE_VERSION
from stream_logreg.pipeline import Pipeline, SavedPipeline
from stream_logreg.result import StepResult
from stream_logreg.store import migration
from stream_logreg.store.checks import check_features, check_state
from stream_logreg.store.provenance import Provenance

FORMAT_VERSION = 3

_MAGIC = b"SLOGREG\n"
_VERSION, _CHECKSUM, _BODY = slice(8, 10), slice(10, 42), slice(42, None)


class Snapshot(NamedTuple):
    pipeline: Pipeline
    provenance: Provenance = Provenance()


class _Snapshot(msgspec.Struct, forbid_unknown_fields=True):
    pipeline: SavedPipeline
    provenance: Provenance


class _Events(msgspec.Struct, array_like=True):
    """A column for each field. One that no event needs is empty."""

    features: list[bytes | None]
    labels: list[Labels | None]
    weights: list[float]
    views: list[tuple[bytes, ...]]  # for challengers
    # Only a join needs these two.
    ids: list[str | int | float | None] = []
    arrivals: list[Arrival | None] = []


_encode = msgspec.msgpack.Encoder().encode
_decode_events = msgspec.msgpack.Decoder(_Events).decode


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
        if version == 1:
            snapshot = Snapshot(*migration.read_snapshot(body))
            check_state(snapshot.pipeline)
            return snapshot
        stored = msgspec.msgpack.decode(zstandard.decompress(body), type=_Snapshot)
        if any(model.rule_version > RULE_VERSION for model in _models_in(stored.pipeline)):
            raise ValueError("it learns by a later rule")
        check_state(pipeline := Pipeline.restore(stored.pipeline))
        return Snapshot(pipeline, stored.provenance)


def encode_events(result: StepResult) -> bytes:
    """What a follower needs to repeat a step. Empty if the step changed nothing."""
    joins = result.settings.join.label_window is not None
    # Every event moves a join's clock, but only one that is learned or waits needs its features.
    events = result.events if joins else [each for each in result.events if each.learns]
    if joins:
        events = [_without_features(each) if _is_only_scored(each) else each for each in events]
    weights, views = [each.weight for each in events], [each.views for each in events]
    logged = _Events(
        [each.features for each in events],
        [each.labels for each in events],
        weights if weights.count(1.0) < len(weights) else [],
        views if any(views) else [],
    )
    if joins:
        logged.ids = [stored_id(each.id) for each in events]
        logged.arrivals = [each.arrival for each in events]
    return _seal(logged) if events else b""


def _is_only_scored(event: Event) -> bool:
    return event.ticket == NO_TICKET and event.features is not None and not event.learns


def _without_features(event: Event) -> Event:
    return msgspec.structs.replace(event, features=NO_FEATURES, views=())


def decode_commit(data: bytes | bytearray, source: str) -> Callable[[Pipeline], int | None]:
    """A function that repeats the commit on a pipeline, and gives its digest if it has one."""
    version, body = _unseal(data, source)
    with _understanding(source):
        if version == 1:
            return migration.read_commit(body)
        logged = _decode_events(zstandard.decompress(body))
    count = len(logged.features)
    weights = logged.weights or [1.0] * count
    columns = (
        logged.ids or repeat(None),
        logged.features,
        logged.labels,
        weights,
        map(teaches, logged.labels, weights),
        logged.arrivals or repeat(None),
        repeat(NO_TICKET),
        logged.views or repeat(()),
    )
    events = list(map(Event, repeat(None), *columns))

    def repeat_on(pipeline: Pipeline) -> int:
        with _understanding(source):
            check_features(events)
            if any(len(each) != len(pipeline.outputs) for each in set(logged.labels) if each):
                raise ValueError("its labels are for other outputs")
        return step_digest(pipeline, pipeline.apply(events))

    return repeat_on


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
        groups = model.parameters, model.waiting, model.deriver, model.groups
        for array in (model.streaks, *(each for group in groups for each in group.values())):
            digest = zlib.crc32(array.data, digest)
    return digest


def _models_in(saved: SavedPipeline) -> list[SavedModel]:
    return [*saved.models.values(), *(each.model for each in saved.challengers.values())]


def fingerprint(model: Model) -> str:
    """A hash of what was learned. Offsets, settings and waiting events do not count. Nor do the
    fills and the counts that watch for bursts, so a stored model keeps its fingerprint."""
    digest = hashlib.sha256(_encode(model.vocabulary.save()))
    arrays = model.parameters._asdict() | {
        "table": without_spares(model.table, model.columns),
        "rows": np.arange(len(model.table)),
        "totals": model.parameters.totals[:, :DEBT],
    }
    if model.deriver:
        arrays |= {f"deriver/{name}": each for name, each in model.deriver.save().items()}
        arrays["deriver/profiles"] = arrays["deriver/profiles"][:, :LULL]
    for name, array in sorted(arrays.items()):
        digest.update(_encode((name, array.shape)))
        digest.update(StoredArray.of(array).data)
    return digest.hexdigest()[:32]


def _seal(content: object) -> bytes:
    body = zstandard.compress(_encode(content), level=1)
    return b"".join([_MAGIC, FORMAT_VERSION.to_bytes(2), _checksum(FORMAT_VERSION, body), body])


def _checksum(version: int, body: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(body)
    digest.update(version.to_bytes(2) if version >= 3 else b"")
    return digest.digest()


def _unseal(data: bytes | bytearray, source: str) -> tuple[int, memoryview]:
    if not data.startswith(_MAGIC):
        raise FatalError(f"{source} is not a stream-logreg model")
    version, body = int.from_bytes(data[_VERSION]), memoryview(data)[_BODY]
    if len(body) and not 1 <= version <= FORMAT_VERSION:
        raise FatalError(
            f"{source} has format version {version}, and this release reads up to"
            f" {FORMAT_VERSION}: it is damaged, or needs a newer stream-logreg"
        )
    if _checksum(version, body) != data[_CHECKSUM]:
        raise FatalError(f"{source} is truncated or altered: its checksum does not match")
    return version, body


@contextmanager
def _understanding(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, zstandard.ZstdError) as error:
        raise FatalError(f"{source} is damaged, or needs a newer stream-logreg: {error}") from None

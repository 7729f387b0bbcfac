"""Snapshots and a commit's events as bytes: versioned, checksummed, and never pickle.

    8 bytes  "SLOGREG\\n"
    2 bytes  format version, big-endian
    32 bytes SHA-256 of the rest and, from format 3 on, of the version after it
    the rest one MessagePack object under Zstandard: a `_Snapshot` and its join, or `_Events`

A snapshot in the state log and a model file are the same bytes.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Generic, NamedTuple

import msgspec
import numpy as np
import zstandard

from stream_logreg.arrays import StoredArray, objects
from stream_logreg.errors import FatalError
from stream_logreg.events import notes
from stream_logreg.events.event import CARRIED, NO_PLACE, Events
from stream_logreg.events.packed import NO_FEATURES
from stream_logreg.features.derived import encode
from stream_logreg.join.saved import Id, StoredJoin, storable
from stream_logreg.model.entities.sightings import Sightings
from stream_logreg.model.layout import DEBT, UNFINISHED, without_spares
from stream_logreg.model.model import Model, SavedModel
from stream_logreg.model.rule import RULE_VERSION
from stream_logreg.pipeline import AnyJoin, Pipeline, SavedPipeline
from stream_logreg.result import StepResult
from stream_logreg.store import format_1, format_2
from stream_logreg.store.checks import check_events, check_state
from stream_logreg.store.provenance import Provenance

FORMAT_VERSION = 3

_FORMAT_2_PROFILE = 17  # how many of a profile's numbers that format had
_MAGIC = b"SLOGREG\n"
_ARRAY_OF_TWO = b"\x92"  # in MessagePack. The two are large, so they are never in one buffer
_VERSION, _CHECKSUM, _BODY = slice(8, 10), slice(10, 42), slice(42, None)


class Snapshot(NamedTuple):
    pipeline: Pipeline
    provenance: Provenance = Provenance()


class _Snapshot(msgspec.Struct, Generic[AnyJoin], forbid_unknown_fields=True):
    pipeline: SavedPipeline[AnyJoin]
    provenance: Provenance


class _Events(msgspec.Struct, forbid_unknown_fields=True):
    features: list[list[bytes | None]]  # for each view
    columns: dict[str, StoredArray]
    ids: list[Id | None]  # if there is a join
    cut_after: int
    sightings: dict[str, tuple[StoredArray, StoredArray, StoredArray]] = {}  # by model
    notes: list[list[bytes | None]] = []


_COLUMNS = ("labels", "weights")
_ARRIVAL_COLUMNS = ("times_ms", "known_ms", "partitions", "on_labels_topic", "shapes")
_JOIN_COLUMNS = (*_COLUMNS, "label_weights", *_ARRIVAL_COLUMNS)
_encode = msgspec.msgpack.Encoder().encode


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return encode_with_digest(snapshot)[0]


def encode_with_digest(snapshot: Snapshot) -> tuple[bytes, int]:
    """With its `state_digest`. Learning waits for both, so the join is encoded only once."""
    saved: SavedPipeline[Any] = snapshot.pipeline.save()
    join, saved.join = _encode(saved.join), None  # which frees its copy of the entries
    rest = _encode(_Snapshot(saved, snapshot.provenance))
    return _seal(_ARRAY_OF_TWO, rest, join), _digest(join, saved)


def decode_snapshot(data: bytes | bytearray, source: str) -> Snapshot:
    """`source` names the file or the commit in errors."""
    version, body = _unseal(data, source)
    with _understanding(source):
        snapshot = Snapshot(*format_1.read_snapshot(body)) if version == 1 else _read(version, body)
        check_state(snapshot.pipeline)
        return snapshot


def _read(version: int, body: memoryview) -> Snapshot:
    read = _read_format_2 if version == 2 else _read_format_3
    stored = read(zstandard.decompress(body))
    saved = stored.pipeline
    if any(model.rule_version > RULE_VERSION for model in _models_in(saved)):
        raise ValueError("it learns by a later rule")
    return Snapshot(Pipeline.restore(saved), stored.provenance)


def _read_format_3(body: bytes) -> _Snapshot[Any]:
    stored, join = msgspec.msgpack.decode(body, type=tuple[_Snapshot[Any], StoredJoin | None])
    stored.pipeline.join = join
    return stored


def _read_format_2(body: bytes) -> _Snapshot[Any]:
    stored: _Snapshot[Any] = msgspec.msgpack.decode(body, type=_Snapshot[format_2.OldJoin])
    saved = stored.pipeline
    members: list[Any] = [saved, *saved.challengers.values()]
    for each in members:
        each.event_settings = format_2.upgrade_settings(each.event_settings)
    for model in _models_in(saved):
        model.settings = format_2.upgrade_learning(model.settings)
    if saved.join:
        saved.join = format_2.upgrade_join(saved.join, len(saved.event_settings.label)).stored()
    return stored


def encode_events(result: StepResult) -> bytes:
    """What a follower needs to repeat a step. Empty if the step changed nothing."""
    events, batch, joins = result.events, result.batch, bool(result.settings.join.label_window)
    sightings = {
        name: (StoredArray.of(its.keys), StoredArray.of(its.amounts), StoredArray.of(its.logits))
        for name, own in ({result.name: result.published} | result.challengers).items()
        if (its := own.sightings) is not None
    }
    if joins or sightings:
        # Every event moves a clock, but only one that is learned or waits needs features.
        is_bare, own = events.has_features, batch.events[batch.teaches_or_waits]
        is_bare[own[own != NO_PLACE]] = False
        events = replace(events, features=events.features.copy())
        events.features[is_bare] = NO_FEATURES
    elif not batch.learns.all():
        events = events.take(batch.learns)
    columns = {
        n: StoredArray.of(getattr(events, n)) for n in (_JOIN_COLUMNS if joins else _COLUMNS)
    }
    own_notes = events.notes.copy()
    own_notes[:, CARRIED] = own_notes[:, CARRIED] if joins else None  # their outcomes are out
    kept_notes, features = notes.stored(own_notes), events.features.T.tolist()
    ids = storable(events.ids).tolist() if joins else []
    logged = _Events(features, columns, ids, result.joined.cut_after, sightings, kept_notes)
    return _seal(_encode(logged)) if len(events) else b""


def decode_commit(data: bytes | bytearray, source: str) -> Callable[[Pipeline], int | None]:
    """A function that repeats the commit on a pipeline, and gives its digest if it has one."""
    version, sealed = _unseal(data, source)
    with _understanding(source):
        if version == 1:
            return format_1.read_commit(sealed)
        body = zstandard.decompress(sealed)

    def repeat_on(pipeline: Pipeline) -> int:
        with _understanding(source):
            shape = len(pipeline.outputs), len(pipeline.views)
            events, cut_after, sightings = (
                (*format_2.read_commit(body, *shape), {})
                if version == 2
                else _read_events(body, *shape)
            )
            check_events(events, bool(pipeline.join))
            return step_digest(pipeline, pipeline.repeat(events, cut_after, sightings))

    return repeat_on


def _read_events(body: bytes, outputs: int, views: int) -> tuple[Events, int, dict[str, Sightings]]:
    logged = msgspec.msgpack.decode(body, type=_Events)
    if len(logged.features) != views or not logged.columns.keys() <= set(_JOIN_COLUMNS):
        raise ValueError("its events are for other models")
    events = Events.blank(len(logged.features[0]), outputs, views)
    for view, features in enumerate(logged.features):
        events.features[:, view] = objects(features)
    for name, column in logged.columns.items():
        getattr(events, name)[:] = column.view().reshape(getattr(events, name).shape)
    events.ids[:] = objects(logged.ids or [None])
    events.notes[:] = notes.restored(logged.notes, len(events))
    sightings = {n: Sightings(*(a.view() for a in own)) for n, own in logged.sightings.items()}
    return events, logged.cut_after, sightings


def step_digest(pipeline: Pipeline, result: StepResult) -> int:
    """A CRC of every logit that a follower computes too, and of what every event changes."""
    digest = zlib.crc32(pipeline.pending.to_bytes(8))
    rows = result.batch.teaches_or_waits
    forecasts = [(result.published.forecasts, rows)]
    forecasts += [(each.forecasts, rows[result.challenged]) for each in result.challengers.values()]
    for model, (own, rows) in zip(pipeline.every_model, forecasts, strict=False):
        table, *others = model.parameters
        if model.entities and model.entities.fields:
            others += [own.logits[rows], model.entities.weights.slopes]
        for array in (own.lane_logits[rows], table[0], *others):
            digest = zlib.crc32(array.tobytes(), digest)
    return digest


def state_digest(pipeline: Pipeline) -> int:
    """A CRC of all that events can change. Settings, scores and a snapshot's layout are not."""
    saved = pipeline.save()
    return _digest(_encode(saved.join), saved)


def _digest(join: bytes, saved: SavedPipeline[Any]) -> int:
    digest = zlib.crc32(saved.recorded.data if saved.recorded else b"", zlib.crc32(join))
    for model in _models_in(saved):
        digest = zlib.crc32(model.names, digest)
        groups = [model.parameters, model.waiting, model.progress, model.deriver, model.groups]
        if entities := model.entities:
            digest = zlib.crc32(
                _encode((entities.fields, entities.schedule, entities.sample)), digest
            )
            groups += [entities.learned, entities.waiting]
        for array in (model.streaks, *(each for group in groups for each in group.values())):
            digest = zlib.crc32(array.data, digest)
    return digest


def _models_in(saved: SavedPipeline[Any]) -> list[SavedModel]:
    return [*saved.models.values(), *(each.model for each in saved.challengers.values())]


def fingerprint(model: Model) -> str:
    """A hash of what was learned. Offsets, settings and waiting events do not count. Nor do the
    fills and the counts that watch for bursts, so a stored model keeps its fingerprint."""
    digest = hashlib.sha256(_encode(model.vocabulary.save()))
    arrays = model.parameters._asdict() | {
        "table": without_spares(model.table, model.columns),
        "rows": np.arange(len(model.table)),
        "counters": model.parameters.counters[:UNFINISHED],
        "totals": model.parameters.totals[:, :DEBT],
    }
    if model.deriver:
        arrays |= {f"deriver/{name}": each for name, each in model.deriver.save().items()}
        arrays["deriver/profiles"] = arrays["deriver/profiles"][:, :_FORMAT_2_PROFILE]
        arrays["deriver/counters"] = arrays["deriver/counters"][: encode.UNFINISHED]
    if model.entities and model.entities.fields:
        learned = model.entities.save().learned
        arrays |= {f"entities/{name}": each.view() for name, each in learned.items()}
    for name, array in sorted(arrays.items()):
        digest.update(_encode((name, array.shape)))
        digest.update(StoredArray.of(array).data)
    return digest.hexdigest()[:32]


def _seal(*parts: bytes) -> bytes:
    compressor = zstandard.ZstdCompressor(level=1).compressobj(sum(map(len, parts)))
    body = b"".join([*map(compressor.compress, parts), compressor.flush()])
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

"""Snapshots and changes as bytes: versioned, checksummed, and never pickle.

    8 bytes  "SLOGREG\\n"
    2 bytes  format version, big-endian
    32 bytes SHA-256 of the rest
    the rest one MessagePack object, `_Body`

A snapshot in the state log and a model file are the same bytes.
"""

import hashlib
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import FatalError
from stream_logreg.join.join import JoinState
from stream_logreg.pipeline import Pipeline, State
from stream_logreg.store.provenance import Provenance

FORMAT_VERSION = 1

_MAGIC = b"SLOGREG\n"
_VERSION = slice(8, 10)
_CHECKSUM = slice(10, 42)
_BODY = slice(42, None)


class Snapshot(NamedTuple):
    pipeline: Pipeline
    provenance: Provenance


class _Array(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


class _Body(msgspec.Struct):
    names: bytes
    arrays: dict[str, _Array]
    join: JoinState | None
    # In a snapshot only:
    settings: ModelSettings | None = None
    provenance: Provenance | None = None


_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(_Body)


def encode_snapshot(snapshot: Snapshot) -> bytearray:
    names, arrays, join = snapshot.pipeline.snapshot()
    return _seal(_Body(names, _pack(arrays), join, snapshot.pipeline.settings, snapshot.provenance))


def decode_snapshot(data: bytes | bytearray, source: str) -> Snapshot:
    """`source` names the file or the commit in errors."""
    body = _unseal(data, source)
    if body.settings is None or body.provenance is None:
        raise FatalError(f"{source} holds a change to a model, not a whole one")
    pipeline = Pipeline(body.settings)
    pipeline.apply(_state_in(body))
    return Snapshot(pipeline, body.provenance)


def encode_change(change: State) -> bytearray:
    return _seal(_Body(change.names, _pack(change.arrays), change.join))


def decode_change(data: bytes | bytearray, source: str) -> State:
    return _state_in(_unseal(data, source))


def is_about_waiting_events(array_name: str) -> bool:
    return array_name.startswith("ticket")


def fingerprint(state: State) -> str:
    """A hash of what was learned. Offsets, settings and waiting events do not count."""
    digest = hashlib.sha256(_encoder.encode(state.names))
    for name, array in sorted(_pack(state.arrays).items()):
        if not is_about_waiting_events(name):
            digest.update(_encoder.encode((name, array.shape)))
            digest.update(array.data)
    return digest.hexdigest()[:32]


def _pack(arrays: dict[str, NDArray[Any]]) -> dict[str, _Array]:
    return {
        name: _Array(array.dtype.str, array.shape, np.ravel(array).view(np.uint8).data)
        for name, array in arrays.items()
    }


def _state_in(body: _Body) -> State:
    arrays = {
        name: np.frombuffer(array.data, array.dtype).reshape(array.shape)
        for name, array in body.arrays.items()
    }
    return State(body.names, arrays, body.join)


def _seal(body: _Body) -> bytearray:
    data = bytearray(_MAGIC + FORMAT_VERSION.to_bytes(2))
    _encoder.encode_into(body, data, _BODY.start)
    data[_CHECKSUM] = hashlib.sha256(memoryview(data)[_BODY]).digest()
    return data


def _unseal(data: bytes | bytearray, source: str) -> _Body:
    if not data.startswith(_MAGIC):
        raise FatalError(f"{source} is not a stream-logreg model")
    body = memoryview(data)[_BODY]
    version = int.from_bytes(data[_VERSION])
    if len(body) and version != FORMAT_VERSION:
        raise FatalError(
            f"{source} has format version {version}, and this release reads {FORMAT_VERSION}:"
            " it is damaged, or needs a newer stream-logreg"
        )
    if hashlib.sha256(body).digest() != data[_CHECKSUM]:
        raise FatalError(f"{source} is truncated or altered: its checksum does not match")
    try:
        return _decoder.decode(body)
    except msgspec.DecodeError as error:
        raise FatalError(f"{source} needs a newer stream-logreg: {error}") from None

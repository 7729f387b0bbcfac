"""A file's bytes, decompressed as its name says. A failure to read them is a `FatalError`."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import zstandard

from stream_logreg.errors import FatalError

NOT_UTF8 = "is not UTF-8 text; save it as UTF-8, or convert it with iconv"


class _Zstandard(io.RawIOBase):
    """`zstandard.open` takes a file that ends inside a frame for a whole one."""

    def __init__(self, raw: BinaryIO) -> None:
        self._raw = raw
        self._decompressor = zstandard.ZstdDecompressor()
        self._frame = self._decompressor.decompressobj()
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            # A small read bounds memory: each byte may unpack to 32 KiB.
            data = self._frame.unused_data or self._raw.read(1024)
            if self._frame.eof:
                if not data:
                    break
                self._frame = self._decompressor.decompressobj()
            elif not data:
                raise EOFError("Compressed file ended before the end-of-stream marker was reached")
            self._ready = memoryview(self._frame.decompress(data))
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size


DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: io.BufferedReader(_Zstandard(raw)),
}


class OpenFile(NamedTuple):
    raw: BinaryIO
    content: BinaryIO

    @property
    def share_read(self) -> float:
        size = os.fstat(self.raw.fileno()).st_size
        return self.raw.tell() / size if size and self.raw.seekable() else 0.0


@contextmanager
def opened(path: Path) -> Iterator[OpenFile]:
    decompress = DECOMPRESSORS.get(path.suffix.lower())
    try:
        with path.open("rb") as raw:
            yield OpenFile(raw, decompress(raw) if decompress else raw)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        cause = getattr(error, "strerror", None) or error
        raise FatalError(f"cannot read {path}: {cause}") from None

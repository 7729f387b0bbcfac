"""A file's bytes, decompressed as its name says. A failure to read them is a `FatalError`."""

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyzstd

from stream_logreg.errors import FatalError

DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pyzstd.open,
}


class OpenFile(NamedTuple):
    raw: BinaryIO
    content: BinaryIO

    @property
    def share_read(self) -> float:
        size = os.fstat(self.raw.fileno()).st_size
        return self.raw.tell() / size if size and self.raw.seekable() else 0.0


def wrong_encoding(what: str, encoding: str) -> FatalError:
    return FatalError(
        f"{what} is not {encoding.upper()} text; name its encoding, as in --encoding cp1252"
        " for a file from Windows, or --encoding utf-16"
    )


@contextmanager
def decoding(what: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise wrong_encoding(what, encoding) from None


@contextmanager
def opened(path: Path) -> Iterator[OpenFile]:
    decompress = DECOMPRESSORS.get(path.suffix.lower())
    try:
        with path.open("rb") as raw:
            yield OpenFile(raw, decompress(raw) if decompress else raw)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, pyzstd.ZstdError) as error:
        cause = getattr(error, "strerror", None) or error
        raise FatalError(f"cannot read {path}: {cause}") from None

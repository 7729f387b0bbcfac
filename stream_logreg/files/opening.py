"""A file's bytes, decompressed as its name says. A failure to read them is a `FatalError`."""

import bz2
import gzip
import lzma
import os
import re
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


def parts_of(path: Path) -> list[Path]:
    """The file itself, or those in a folder, in the order of their names and of the numbers in
    those. Spark's marks and checksums, such as _SUCCESS, are left out."""
    if not path.is_dir():
        return [path]
    parts = [
        each
        for each in path.rglob("*")
        if not any(name.startswith((".", "_")) for name in each.relative_to(path).parts)
        and each.is_file()
        and each.stat().st_size
    ]
    if not parts:
        raise FatalError(f"the folder {path} holds no file with data")
    return sorted(parts, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), str(each)))


def format_suffix(path: Path) -> str:
    """Its last, but for one of compression. Spark puts that of Parquet's pages before it."""
    plain = Path(path.stem) if path.suffix.lower() in (*DECOMPRESSORS, ".gzip") else path
    return plain.suffix.lower()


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

"""Model files. A reader sees the old file or the new one, never a part of either."""

import os
import secrets
import shutil
from pathlib import Path

from stream_logreg.errors import FatalError
from stream_logreg.store.format import Snapshot, decode_snapshot, encode_snapshot


def save(path: Path, snapshot: Snapshot) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(encode_snapshot(snapshot))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise FatalError(f"cannot save the model to {path}: {error.strerror}") from None


def load(path: Path) -> Snapshot:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FatalError(f"cannot read the model file {path}: {error.strerror}") from None
    return decode_snapshot(data, str(path))

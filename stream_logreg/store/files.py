"""Model files. A reader sees the old file or the new one, never a part of either."""

import logging
import os
import secrets
import shutil
from pathlib import Path

from stream_logreg.changes import differences, with_settings
from stream_logreg.config.loading import Config
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.model.warm_start import IncompatibleSettingsError
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot, decode_snapshot, encode_snapshot

log = logging.getLogger(__name__)


def private(path: str, flags: int) -> int:
    """An `opener` for a file of users' data: if it is new, only its owner can read it."""
    return os.open(path, flags, 0o600)


def save(path: Path, snapshot: Snapshot) -> None:
    """A file that it replaces keeps its permissions."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "xb", opener=private) as file:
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


def first_model(config: Config) -> Snapshot:
    """A new model, or the one in `--load`. That brings its settings, and is carried over to any
    others that are given. This logs what that changes."""
    return FirstModel(config).take()


class FirstModel:
    """Lets a service look at its first model before it knows whether it needs one."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._snapshot: Snapshot | None = None
        self._changes, self._level = "", logging.INFO

    def peek(self) -> Snapshot:
        """The caller must not alter it."""
        self._snapshot = self._snapshot or self._make()
        return self._snapshot

    def take(self) -> Snapshot:
        """The caller owns it, so a second call reads the file again."""
        snapshot, self._snapshot = self.peek(), None
        if self._changes:
            log.log(self._level, "%s", self._changes)
        return snapshot

    def release(self) -> None:
        self._snapshot = None

    def _make(self) -> Snapshot:
        config, path = self._config, self._config.process.load
        if path is None:
            return Snapshot(Pipeline(config.model_settings()))
        stored, provenance = load(Path(path))
        try:
            pipeline, notes = with_settings(stored, config)
        except IncompatibleSettingsError as error:
            raise SettingError(f"{path}: {error}") from None
        if changed := "; ".join(differences(stored, pipeline)):
            self._changes = " ".join([f"in the model from {path}, {changed}.", *notes])
            self._level = logging.WARNING if notes else logging.INFO  # notes tell what is lost
        return Snapshot(pipeline, provenance)

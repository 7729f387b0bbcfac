"""Model files. A reader sees the old file or the new one, never a part of either."""

import os
import secrets
import shutil
from pathlib import Path

from msgspec import structs

from stream_logreg.config.loading import Config
from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.pipeline import Pipeline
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


def first_model(config: Config) -> Snapshot:
    """A new model, or the one in `--load`. That brings its settings. Only those may differ that
    describe the input at hand: the join's, and how weights, numbers and absent values are sent."""
    path = config.process.load
    if path is None:
        return Snapshot(Pipeline(config.model_settings()))
    pipeline, provenance = load(Path(path))
    stored = pipeline.settings
    wanted = config.model_settings(stored)
    of_input = {name: getattr(stored.events, name) for name in ("weight", "numeric", "missing")}
    fixed = ModelSettings(structs.replace(wanted.events, **of_input), wanted.learning, stored.join)
    if differences := stored.differences(fixed):
        raise SettingError(f"{'; '.join(differences)}. A model keeps its settings: see {path}")
    if wanted != stored:
        saved = structs.replace(
            pipeline.save(), event_settings=wanted.events, join_settings=wanted.join
        )
        pipeline = Pipeline.restore(saved)
    return Snapshot(pipeline, provenance)

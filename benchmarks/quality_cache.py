"""Peers' results on disk, so that a rerun costs only our own model.

A result is keyed by the events and by the peer's version and settings, and not by its code. After
a change to how a peer is run, delete `build/quality`.
"""

import hashlib
import json
import os
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "build" / "quality"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def cached(package: str, settings: object, stream_digest: str, run: Callable[[], object]):
    """What `run` returns, as it comes back from JSON. It is called only if nothing is stored."""
    key = digest([metadata.version(package), repr(settings), stream_digest])
    path = FOLDER / f"{package}-{key[:24]}.json"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")  # a run that is cut short leaves no half result
        draft.write_text(json.dumps(run()))
        draft.replace(path)
    return json.loads(path.read_text())

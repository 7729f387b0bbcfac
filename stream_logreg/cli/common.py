"""What several commands make of their settings."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec import structs

from stream_logreg.admin.shards import parse_shard
from stream_logreg.clock import Clock
from stream_logreg.config.commands import (
    LoadSettings,
    NameSettings,
    PastSettings,
    ThresholdSettings,
    TopicSettings,
)
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.config.model import ModelSettings
from stream_logreg.config.service import ShardSettings
from stream_logreg.config.sources import RegistrySettings
from stream_logreg.errors import SettingError
from stream_logreg.kafka.connect import connect
from stream_logreg.kafka.stream import Decode
from stream_logreg.log.address import Address
from stream_logreg.log.follower import read_live
from stream_logreg.log.past import Point, state_at
from stream_logreg.log.reader import Link
from stream_logreg.log.replica import Replica
from stream_logreg.pipeline import Pipeline
from stream_logreg.registry import registry_decoder
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Provenance


def first_model(given: Config) -> Snapshot:
    """A new model, or the one in `--load`. That brings its settings: only the join's may differ."""
    path = given(LoadSettings).load
    if path is None:
        return Snapshot(Pipeline(given.model_settings()), Provenance())
    snapshot = files.load(Path(path))
    stored = snapshot.pipeline.settings
    wanted = given.model_settings(stored)
    if differences := stored.differences(structs.replace(wanted, join=stored.join)):
        raise SettingError(f"{'; '.join(differences)}. A model keeps its settings: see {path}")
    if wanted == stored:
        return snapshot
    pipeline = Pipeline(wanted)
    pipeline.apply(snapshot.pipeline.snapshot())
    return snapshot._replace(pipeline=pipeline)


def threshold(given: Config, settings: ModelSettings) -> float:
    if "threshold" in given.values and settings.learning.model != "logistic":
        raise SettingError(f"--threshold is a probability, and {settings.learning.model} has none")
    return given(ThresholdSettings).threshold


def read_model(file: str | None, given: Config) -> tuple[Snapshot, Replica | None]:
    """A model file, or a live model as it is now or was `--at` some point."""
    file, at = model_file(file, given), given(PastSettings).at
    if file:
        if at:
            raise SettingError("--at is for a live model: a file holds one state")
        return files.load(Path(file)), None
    with linked(given) as link:
        if at:
            replica = state_at(link, address(given), Point.parse("--at", at, link.clock.wall_ms()))
        else:
            replica = read_live(link, address(given))
    return replica.snapshot, replica


def writable(flag: str, name: str | None) -> Path | None:
    """Checked before the work, not after it."""
    if name is None:
        return None
    if (Path(name).exists() and not Path(name).is_file()) or not Path(name).parent.is_dir():
        raise SettingError(f"{flag} {name}: name a regular file in a folder that exists")
    return Path(name)


def decoder(given: Config) -> Decode | None:
    return registry_decoder(given(RegistrySettings))


def connection(given: Config) -> ConnectionSettings:
    settings = given(ConnectionSettings)
    if settings.brokers is None:
        raise SettingError("--brokers HOST:PORT is missing")
    return settings


@contextmanager
def linked(given: Config) -> Iterator[Link]:
    with closing(connect(connection(given))) as cluster:
        yield Link(cluster, Clock())


def topic(given: Config) -> str:
    name = given(TopicSettings).topic
    if name is None:
        raise SettingError("--topic is missing")
    return Address(name).base


def address(given: Config) -> Address:
    name = given(NameSettings).name or given(TopicSettings).topic
    if name is None:
        raise SettingError("--name is missing: the name that `run` was given, or else its --topic")
    return Address(name)


def sharded_address(given: Config) -> Address:
    return Address(address(given).base, parse_shard(given(ShardSettings).shard))


def model_file(file: str | None, given: Config) -> str | None:
    """None if a live model is meant."""
    file = file or (None if given(ConnectionSettings).brokers else given(LoadSettings).load)
    require_input(file, given, "--name")
    return file


def require_input(file: str | None, given: Config, flags: str) -> None:
    if file is None and given(ConnectionSettings).brokers is None:
        raise SettingError(f"give a file, or --brokers HOST:PORT and {flags}")


def stop_on_signals() -> threading.Event:
    """The first SIGTERM or SIGINT asks for a clean stop. A second one ends the process."""
    stop = threading.Event()

    numbers = signal.SIGTERM, signal.SIGINT

    def ask_to_stop(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in numbers:
        signal.signal(number, ask_to_stop)
    return stop

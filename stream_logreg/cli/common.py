"""What several commands make of their settings."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec import structs

from stream_logreg.admin.shards import parse_shard
from stream_logreg.clock import Clock
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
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


def first_model(config: Config) -> Snapshot:
    """A new model, or the one in `--load`. That brings its settings: only the join's may differ."""
    path = config.process.load
    if path is None:
        return Snapshot(Pipeline(config.model_settings()), Provenance())
    snapshot = files.load(Path(path))
    stored = snapshot.pipeline.settings
    wanted = config.model_settings(stored)
    if differences := stored.differences(structs.replace(wanted, join=stored.join)):
        raise SettingError(f"{'; '.join(differences)}. A model keeps its settings: see {path}")
    if wanted == stored:
        return snapshot
    pipeline = Pipeline(wanted)
    pipeline.apply(snapshot.pipeline.snapshot())
    return snapshot._replace(pipeline=pipeline)


def read_model(file: str | None, config: Config) -> tuple[Snapshot, Replica | None]:
    """A model file, or a live model as it is now or was `--at` some point."""
    file, at = model_file(file, config), config.process.at
    if file:
        if at:
            raise SettingError("--at is for a live model: a file holds one state")
        return files.load(Path(file)), None
    with linked(config) as link:
        if at:
            replica = state_at(link, address(config), Point.parse("--at", at, link.clock.wall_ms()))
        else:
            replica = read_live(link, address(config))
    return replica.snapshot, replica


def writable(flag: str, name: str | None) -> Path | None:
    """Checked before the work, not after it."""
    if name is None:
        return None
    if (Path(name).exists() and not Path(name).is_file()) or not Path(name).parent.is_dir():
        raise SettingError(f"{flag} {name}: name a regular file in a folder that exists")
    return Path(name)


def decoder(config: Config) -> Decode | None:
    return registry_decoder(config(RegistrySettings))


def connection(config: Config) -> ConnectionSettings:
    settings = config(ConnectionSettings)
    if settings.brokers is None:
        raise SettingError("--brokers HOST:PORT is missing")
    return settings


@contextmanager
def linked(config: Config) -> Iterator[Link]:
    with closing(connect(connection(config))) as cluster:
        yield Link(cluster, Clock())


def topic(config: Config) -> str:
    name = config.process.topic
    if name is None:
        raise SettingError("--topic is missing")
    return Address(name).base


def address(config: Config) -> Address:
    name = config.process.name or config.process.topic
    if name is None:
        raise SettingError("--name is missing: the name that `run` was given, or else its --topic")
    return Address(name)


def sharded_address(config: Config) -> Address:
    return Address(address(config).base, parse_shard(config.process.shard))


def model_file(file: str | None, config: Config) -> str | None:
    """None if a live model is meant."""
    file = file or (None if config(ConnectionSettings).brokers else config.process.load)
    require_input(file, config, "--name")
    return file


def require_input(file: str | None, config: Config, flags: str) -> None:
    if file is None and config(ConnectionSettings).brokers is None:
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

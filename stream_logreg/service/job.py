"""What one instance of the service is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from stream_logreg.admin.shards import refuse_another_count
from stream_logreg.config.loading import Config
from stream_logreg.config.model import ModelSettings
from stream_logreg.config.process import RunSettings
from stream_logreg.config.sources import RegistrySettings
from stream_logreg.errors import SettingError
from stream_logreg.kafka.stream import Decode
from stream_logreg.log.address import Address, input_topic
from stream_logreg.log.entries import Kind
from stream_logreg.log.replica import Replica
from stream_logreg.log.retention import History
from stream_logreg.registry import registry_decoder
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Provenance


@dataclass(frozen=True)
class Job:
    address: Address
    topic: str
    settings: ModelSettings
    # Makes the model to begin with, if the log holds none.
    first_model: Callable[[], Snapshot]
    run: RunSettings = field(default_factory=RunSettings)
    history: History = field(default_factory=History)
    threshold: float = 0.5
    decode: Decode | None = None
    provenance: Provenance = field(default_factory=Provenance)  # that first model's
    keep_going: bool = False

    @classmethod
    def of(cls, config: Config, settings: ModelSettings, provenance: Provenance) -> Self:
        run = config(RunSettings)
        if config.process.rejects:
            raise SettingError("--rejects is for files: from a topic they go to NAME.dead-letters")
        return cls(
            topic=input_topic(config.process),
            address=Address.of(config.process, sharded=True),
            settings=settings,
            first_model=lambda: files.first_model(config),
            run=run,
            history=History.parse(run.history),
            threshold=config.process.threshold,
            decode=registry_decoder(config(RegistrySettings)),
            provenance=provenance,
            keep_going=config.process.keep_going,
        )

    def __post_init__(self) -> None:
        own = {self.address.predictions, self.address.dead_letters, self.address.state.topic}
        if looped := own.intersection(self.input_topics):
            raise SettingError(f"the model would read its own {min(looped)!r}; use another --name")

    @property
    def input_topics(self) -> list[str]:
        return self.settings.input_topics(self.topic)

    @property
    def takeover_after_s(self) -> float:
        return self.run.takeover_after.total_seconds()

    @property
    def heartbeat_s(self) -> float:
        return min(self.takeover_after_s / 5, 2.0)

    def refuse_another_model(self, replica: Replica) -> None:
        refuse_another_count(self.address, replica.head.shard)
        if sorted(replica.head.inputs) != sorted(self.input_topics):
            raise SettingError(
                f"the model {self.address.name!r} reads {', '.join(replica.head.inputs)}, not"
                f" {', '.join(self.input_topics)}; give a new model its own --name"
            )
        differences = replica.pipeline.settings.differences(self.settings)
        if differences and replica.head.kind is not Kind.REFUSED:
            raise SettingError(
                f"{'; '.join(differences)}. Restore the"
                " settings, give a new model its own --name, or replace this one with"
                f" `{self.address.command('reset')}` and the new settings"
            )

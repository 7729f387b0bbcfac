"""What one instance of the service is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from msgspec import structs

from stream_logreg.admin.change import challengers_of
from stream_logreg.admin.shards import refuse_another_count
from stream_logreg.config.base import flag
from stream_logreg.config.left_out import kept_out
from stream_logreg.config.loading import Config
from stream_logreg.config.model import LEFT_OUT, ModelSettings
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
    carry: tuple[str, ...] = ()
    reasons: int = 0
    decode: Decode | None = None
    provenance: Provenance = field(default_factory=Provenance)  # that first model's
    keep_going: bool = False
    challengers: dict[str, Config] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config, settings: ModelSettings, provenance: Provenance) -> Self:
        run = config(RunSettings)
        if config.process.rejects:
            raise SettingError("--rejects is for files: from a topic they go to NAME.dead-letters")
        if config.process.outcomes:
            raise SettingError("--outcomes is for files: with a topic, give --outcomes-topic")
        return cls(
            topic=input_topic(config.process),
            address=Address.of(config, sharded=True),
            settings=settings,
            first_model=lambda: files.first_model(config),
            run=run,
            history=History.parse(run.history),
            threshold=config.process.threshold,
            carry=config.process.carry,
            reasons=config.process.reasons,
            decode=registry_decoder(config(RegistrySettings)),
            provenance=provenance,
            keep_going=config.process.keep_going,
            challengers=challengers_of(run.candidate),
        )

    def __post_init__(self) -> None:
        self.address.refuse_own(self.input_topics)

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
        """Settings that the model has had before are no reason to stop."""
        refuse_another_count(self.address, replica.head.shard)
        stored, is_replaceable = replica.pipeline.settings, replica.head.kind is Kind.REFUSED
        topics = self.input_topics if is_replaceable else stored.input_topics(self.topic)
        if sorted(replica.head.inputs) != sorted(topics):
            raise SettingError(
                f"the model {self.address.name!r} reads {', '.join(replica.head.inputs)}, not"
                f" {', '.join(self.input_topics)}; give a new model its own --name"
            )
        # A change may have brought a labels topic.
        self.address.following(replica.head.outputs).refuse_own(topics)
        had = [stored, *(each.former for each in replica.pipeline.changes if each.former)]
        if not is_replaceable and all(map(self._differences_from, had)):
            raise SettingError(
                f"{'; '.join(self._differences_from(stored))}. Restore the settings, give a new"
                " model its own --name, or give these to the model, which keeps what it has"
                f" learned: `{self.address.command('change')} {self._flags_from(stored)}`"
            )

    def _differences_from(self, stored: ModelSettings) -> list[str]:
        """As in `change`, a field that is left out need not be named again."""
        events = kept_out(stored.events, self.settings.events)
        return stored.differences(structs.replace(self.settings, events=events))

    def _flags_from(self, stored: ModelSettings) -> str:
        """For `change`. They never have a field read again that these settings do not name."""
        ours, defaults = dict(self.settings.items()), self.settings.defaults
        words = [] if ours == defaults else [self.settings.describe()]
        kept = "derive", "interpret", "time_format", "weight", *LEFT_OUT
        words += [
            f"--unset {flag(name)[2:]}"
            for name, value in stored.items()
            if value != ours[name] == defaults[name] and name not in kept
        ]
        return " ".join(words)

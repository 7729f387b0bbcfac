"""What one instance of the service is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stream_logreg.admin.shards import refuse_another_count
from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import SettingError
from stream_logreg.kafka.stream import Decode
from stream_logreg.log.address import Address
from stream_logreg.log.first_start import Start
from stream_logreg.log.replica import Replica
from stream_logreg.log.retention import History
from stream_logreg.store.format import Snapshot


@dataclass(frozen=True)
class Job:
    address: Address
    topic: str
    settings: ModelSettings
    # Makes the model to begin with, if the log holds none.
    first_model: Callable[[], Snapshot]
    start: Start | None = None
    start_after: str | None = None
    until_end: bool = False
    takeover_after_s: float = 10.0
    history: History = field(default_factory=History)
    threshold: float = 0.5
    decode: Decode | None = None

    def __post_init__(self) -> None:
        own = {self.address.predictions, self.address.dead_letters, self.address.state.topic}
        if looped := own.intersection(self.input_topics):
            raise SettingError(f"the model would read its own {min(looped)!r}; use another --name")

    @property
    def input_topics(self) -> list[str]:
        return self.settings.input_topics(self.topic)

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
        if replica.pipeline.settings != self.settings:
            raise SettingError(
                f"{'; '.join(replica.pipeline.settings.differences(self.settings))}. Restore the"
                " settings, give a new model its own --name, or replace this one with"
                f" `{self.address.command('reset')}` and the new settings"
            )

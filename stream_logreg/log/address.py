"""A live model's name, and the names in Kafka that follow from it."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

from msgspec import Struct

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.config.process import ProcessSettings
from stream_logreg.errors import SettingError
from stream_logreg.kafka.protocol import Partition

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,236}")
_RESERVED_ENDINGS = (".state", ".dead-letters")
_NO_TOPIC = "none"


class OutputTopics(Struct, frozen=True, omit_defaults=True):
    """Where a model publishes, as its log records it."""

    predictions: str | None = None  # unless it is the default
    outcomes: str | None = None


@dataclass(frozen=True)
class Address:
    base: str
    shard: tuple[int, int] | None = None
    # As the flags give them. A live model has its own, which `following` fills in.
    predictions_topic: str | None = None
    outcomes_topic: str | None = None
    connection_flags: str = field(default="", compare=False)  # for `command`

    def __post_init__(self) -> None:
        for name in (self.base, self.predictions_topic, self.outcomes_topic):
            if name is not None and not _TOPIC_NAME.fullmatch(name):
                raise SettingError(
                    f"{name!r} cannot name a topic: use up to 236 letters, digits, '.', '_' or '-'"
                )
        if self.predictions_topic == _NO_TOPIC:
            raise SettingError("--predictions-topic none: predictions cannot be turned off")
        for name in self.named_outputs:
            if name.endswith(_RESERVED_ENDINGS):
                raise SettingError(
                    f"{name!r} cannot take predictions or outcomes: names that end in"
                    f" {' or '.join(_RESERVED_ENDINGS)} are kept for each model's own use"
                )
        if self.outcomes == self.predictions:
            raise SettingError(
                f"the model has another use for {self.outcomes!r}: give --predictions-topic and"
                " --outcomes-topic each a topic of its own"
            )

    @classmethod
    def of(cls, config: Config, sharded: bool = False) -> Self:
        """Only `run` and `reset` heed `--shard`. Other commands know a shard by its own name."""
        settings, flags = config.process, config(ConnectionSettings).as_flags()
        if (name := settings.name or settings.topic) is None:
            raise SettingError(
                "--name is missing: the name that `run` was given, or else its --topic"
            )
        topics = settings.predictions_topic, settings.outcomes_topic
        if not sharded or settings.shard is None:
            return cls(name, None, *topics, flags)
        found = re.fullmatch(r"(\d{1,5})/(\d{1,5})", settings.shard)
        if not found or int(found[1]) >= int(found[2]):
            raise SettingError(
                f"--shard {settings.shard}: give I/N with I from 0 to N − 1, as in 0/4 to 3/4"
            )
        return cls(name, (int(found[1]), int(found[2])), *topics, flags)

    @property
    def name(self) -> str:
        """Also the consumer group and the transactional id."""
        return f"{self.base}.{self.shard[0]}" if self.shard else self.base

    @property
    def state(self) -> Partition:
        return Partition(f"{self.name}.state", 0)

    @property
    def predictions(self) -> str:
        return self.predictions_topic or f"{self.base}.predictions"

    @property
    def outcomes(self) -> str | None:
        return None if self.outcomes_topic == _NO_TOPIC else self.outcomes_topic

    @property
    def dead_letters(self) -> str:
        return f"{self.base}.dead-letters"

    @property
    def outputs(self) -> list[str]:
        return [self.predictions, self.dead_letters, *filter(None, [self.outcomes])]

    @property
    def output_topics(self) -> OutputTopics:
        is_default = self.predictions == f"{self.base}.predictions"
        return OutputTopics(None if is_default else self.predictions, self.outcomes)

    @property
    def named_outputs(self) -> list[str]:
        """Those that are not the defaults. They may be shared with other models."""
        topics = self.output_topics
        return [name for name in (topics.predictions, topics.outcomes) if name]

    def following(self, last: OutputTopics) -> Self:
        """With the model's present topics in place of those that were not given."""
        return replace(
            self,
            predictions_topic=self.predictions_topic or last.predictions,
            outcomes_topic=self.outcomes_topic or last.outcomes,
        )

    def as_of(self, shard: tuple[int, int] | None, outputs: OutputTopics) -> Self:
        """The live model's own, by what its log says, whatever a command was given."""
        base = self.name.rpartition(".")[0] if shard else self.name
        return type(self)(base, shard, connection_flags=self.connection_flags).following(outputs)

    def with_default_outputs(self) -> Self:
        return replace(self, predictions_topic=None, outcomes_topic=None)

    def describe_outputs(self) -> str:
        outcomes = f"outcomes to {self.outcomes!r}" if self.outcomes else "no outcomes"
        return f"predictions to {self.predictions!r}, and {outcomes}"

    def refuse_own(self, input_topics: list[str]) -> None:
        if looped := {*self.outputs, self.state.topic} & set(input_topics):
            cure = "output topic" if min(looped) in self.named_outputs else "--name"
            raise SettingError(f"the model would read its own {min(looped)!r}; use another {cure}")

    def command(self, verb: str) -> str:
        """How to run a command on this model, for a message."""
        # Only `reset` may find no log to tell it that the model is a shard.
        if verb == "reset" and self.shard:
            which = f"{self.base} --shard {self.shard[0]}/{self.shard[1]}"
        else:
            which = self.name
        return f"stream-logreg {verb} {self.connection_flags} --name {which}"


def input_topic(settings: ProcessSettings) -> str:
    if settings.topic is None:
        raise SettingError("--topic is missing")
    return Address(settings.topic).base

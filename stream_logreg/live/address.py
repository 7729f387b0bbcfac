"""A live model's name, and the names in Kafka that follow from it."""

import re
from dataclasses import dataclass

from stream_logreg.broker.protocol import Partition
from stream_logreg.errors import SettingError

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,230}")


@dataclass(frozen=True)
class Address:
    base: str
    shard: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if not _TOPIC_NAME.fullmatch(self.base):
            raise SettingError(
                f"{self.base!r} cannot name a topic: use up to 230 letters, digits, '.', '_' or '-'"
            )

    @property
    def name(self) -> str:
        """Also the consumer group and the transactional id."""
        return f"{self.base}.{self.shard[0]}" if self.shard else self.base

    @property
    def state(self) -> Partition:
        return Partition(f"{self.name}.state", 0)

    @property
    def predictions(self) -> str:
        return f"{self.base}.predictions"

    @property
    def dead_letters(self) -> str:
        return f"{self.base}.dead-letters"

    def command(self, verb: str) -> str:
        """How to run a command on this model, for a message."""
        return f"stream-logreg {verb} --brokers ... --name {self.name}"

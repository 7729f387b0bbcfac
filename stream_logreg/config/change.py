"""The record of what operators have done to a model. It is stored with the model."""

from typing import Literal

from msgspec import Struct

from stream_logreg.config.model import ModelSettings

ChangeKind = Literal["change", "challenger", "promotion", "rollback", "reset", "forget"]
MAX_CHANGES = 1000


class Change(Struct, frozen=True, forbid_unknown_fields=True):
    kind: ChangeKind
    time_ms: int
    step: int  # of the model that was published from then on
    text: str
    former: ModelSettings | None  # the settings until then, unless they were another model's
    challengers: tuple[str, ...]  # from then on
    token: str  # lets a command see that an attempt which seemed to fail has happened

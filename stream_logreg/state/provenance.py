"""What input a model has read, so that it can carry on there and not learn it twice."""

from msgspec import Struct


class TopicPosition(Struct, frozen=True):
    id: str  # tells the topic from a later one of the same name
    offsets: dict[int, int]  # for each partition, the next offset to read


Positions = dict[str, TopicPosition]


class Provenance(Struct, frozen=True):
    topics: Positions = {}

"""What is kept, by ticket, of the events that wait for labels. Taken again when a label comes, an
event's readings would hold its future."""

from typing import Any, NamedTuple, Self

import numpy as np

from stream_logreg.arrays import Floats, Mask, grown
from stream_logreg.model.entities.layout import Layout, common_places
from stream_logreg.model.entities.readings import UNKNOWN, Codes
from stream_logreg.model.entities.sightings import Keys


class Remembered(NamedTuple):
    """A row of zeros is of an event that was scored with no history."""

    keys: Keys  # [events, fields]
    codes: Codes  # [events, outputs, readings]
    additions: Floats  # [events, outputs]: to the logit, at full trust
    shifts: Floats  # [events, outputs]: what was added
    is_reported: Mask  # [events, outputs]: its positive has been counted

    @classmethod
    def blank(cls, count: int, outputs: int, layout: Layout) -> Self:
        return cls(
            np.zeros((count, len(layout.fields)), np.uint64),
            np.zeros((count, outputs, len(layout.readings)), np.int8),
            np.zeros((count, outputs)),
            np.zeros((count, outputs)),
            np.zeros((count, outputs), np.bool_),
        )

    def first(self, count: int) -> Self:
        return type(self)._make([each[:count] for each in self])

    def with_room(self, count: int) -> Self:
        if count <= len(self.keys):
            return self
        longer: list[Any] = [grown(each, 1 << count.bit_length()) for each in self]
        return type(self)._make(longer)

    def carried(self, former: Layout, layout: Layout) -> Self:
        """A copy for other readings. These events lack a field that is new."""
        count, outputs = self.shifts.shape
        keys, codes, *_ = self.blank(count, outputs, layout)
        ours, theirs = common_places(layout.fields, former.fields)
        keys[:, ours] = self.keys[:, theirs]
        ours, theirs = common_places(layout.readings, former.readings)
        codes[:] = UNKNOWN
        codes[..., ours] = self.codes[..., theirs]
        return type(self)._make([keys, codes, *(each.copy() for each in self[2:])])

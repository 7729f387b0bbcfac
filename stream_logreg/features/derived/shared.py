"""A deriver whose state several models can hold in common."""

from typing import Self

import numpy as np

from stream_logreg.features.derived.deriver import Deriver
from stream_logreg.features.derived.encode import AGE, SEARCH_AGE


class SharedDeriver(Deriver):
    """A model's errors are the only part of the state that depends on its weights. They do not
    reach x until the next search."""

    def encodes_as(self, other: Self) -> bool:
        """Given equal settings and vocabularies."""
        ours, theirs = self.save(), other.save()
        return all(np.array_equal(ours[name], theirs[name]) for name in ours if name != "errors")

    def share(self, other: Self) -> None:
        """Hold the very arrays of `other`, apart from the errors."""
        vars(self).update(vars(other), _errors=self._errors)

    @property
    def is_search_due(self) -> bool:
        return bool(self._counters[AGE] == self._counters[SEARCH_AGE])

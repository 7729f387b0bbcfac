"""A pandas frame as events. Its cells are made plain a column at a time."""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from stream_logreg.api.values import SCALAR_TYPES, plain
from stream_logreg.arrays import Floats, objects
from stream_logreg.events.fields import as_text
from stream_logreg.events.paths import Document
from stream_logreg.events.records import BadEventError, Reason

_RUN_ROWS = 500  # whose objects stay in the processor's cache


def runs_of(frame: pd.DataFrame) -> Iterator[list[Document]]:
    """What `features_of` would make of each row, some rows at a time."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"X must be a pandas DataFrame, not a {type(frame).__name__}")
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise BadEventError(Reason.BAD_FEATURE, "two columns have the same name")
    columns = [_cells(str(name), column) for name, column in frame.items()]
    for first in range(0, len(frame), _RUN_ROWS):
        parts = [column[first : first + _RUN_ROWS].tolist() for column in columns]
        rows = zip(*parts, strict=True) if parts else [()] * min(_RUN_ROWS, len(frame) - first)
        yield list(map(dict, map(zip, repeat(names), rows)))


def by_value(values: Any, rows: int, rule: Callable[[Any], float]) -> Floats:
    """The rule's result for each of a series of values, by position. A scalar is for every row."""
    if not pd.api.types.is_list_like(values):
        return np.full(rows, rule(plain(values)))
    if np.ndim(values) != 1 or len(values) != rows:
        raise ValueError(f"X has {rows} rows, so labels and weights must be series of as many")
    codes, distinct = pd.factorize(pd.Series(values))
    results = [*(rule(plain(each)) for each in distinct.tolist()), rule(None)]
    return np.asarray(np.take(results, codes))


def _cells(name: str, column: pd.Series) -> Any:
    """An array whose `tolist` gives plain values."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        choices = [plain(each, name) for each in dtype.categories.tolist()]
        if dtype.categories.dtype.kind in "iuf":  # a token is read as a category, and no other way
            choices = [[as_text(each)] for each in choices]
        return objects([*choices, None])[column.cat.codes]
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8:
        return column.to_numpy()
    cells = column.to_numpy(object)
    if SCALAR_TYPES.issuperset(map(type, cells)):
        return cells
    return objects([plain(each, name) for each in cells])

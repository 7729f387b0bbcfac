"""A pandas frame as packed features, a column at a time.

The parser stays the one rule for a value. It is asked once about a column of numbers, and once
about each distinct value of any other. A frame whose cells are not single fields goes by rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from stream_logreg.api.values import plain
from stream_logreg.arrays import Floats
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.event import EXACT_WHOLE, MAX_FEATURES
from stream_logreg.events.fields import as_text, missing_values
from stream_logreg.events.packed import Fields, unpack
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.features.packed_columns import Column, joined, of_choices, of_numbers

_ANY_NUMBER = 0.123456789

Read = Callable[[dict[str, Any]], bytes]


def packed_rows(frame: pd.DataFrame, read_one: Read, settings: ModelSettings) -> list[bytes]:
    """What `read_one` would make of each row. Raises `BadEventError` as it does."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"X must be a pandas DataFrame, not a {type(frame).__name__}")
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise BadEventError(Reason.BAD_FEATURE, "two columns have the same name")
    coded = {str(name) for name, dtype in frame.dtypes.items() if _holds_codes(dtype)}

    def read(row: dict[str, Any]) -> bytes:
        # A token is read as a category, and in no other way.
        tokens = {k: [as_text(plain(row[k]))] for k in row.keys() & coded if pd.notna(row[k])}
        return read_one(row | tokens)

    def by_rows(part: pd.DataFrame) -> list[bytes]:
        return [read(dict(zip(names, row[1:], strict=True))) for row in part.itertuples(name=None)]

    by_rows(frame.head(1))  # for the limits on a whole event
    missing = [each for each in missing_values(settings.events.missing) if type(each) is not str]
    columns: list[Column] = []
    for name, (_, column) in zip(names, frame.items(), strict=True):
        cells = _numbers(name, column, read, missing)
        if cells is None and (cells := _distinct(name, column, read)) is None:
            return by_rows(frame)
        columns += cells
    has_crosses = settings.events.cross and not settings.derives
    shares_a_field = len({each.field for each in columns}) < len(columns)
    if has_crosses or shares_a_field or len(columns) > MAX_FEATURES:
        return by_rows(frame)
    return joined(columns, len(frame))


def by_value(values: Any, rows: int, rule: Callable[[Any], float]) -> Floats:
    """The rule's result for each of a series of values, by position. A scalar is for every row."""
    if not pd.api.types.is_list_like(values):
        return np.full(rows, rule(plain(values)))
    if np.ndim(values) != 1 or len(values) != rows:
        raise ValueError(f"X has {rows} rows, so labels and weights must be series of as many")
    codes, distinct = pd.factorize(pd.Series(values))
    results = [*(rule(plain(each)) for each in distinct.tolist()), rule(None)]
    return np.asarray(np.take(results, codes))


def _holds_codes(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iuf"


def _numbers(name: str, column: pd.Series, read: Read, missing: list[Any]) -> list[Column] | None:
    """For a column that is dropped, or whose numbers are taken as they are."""
    flat = unpack(read({name: _ANY_NUMBER})) if column.dtype.kind in "biuf" else None
    if flat is None or list(flat.values()) != [_ANY_NUMBER]:
        return [] if flat == {} else None
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if (np.abs(numbers) >= EXACT_WHOLE).any():
        return None
    is_absent = np.isnan(numbers) | np.isin(numbers, missing if column.dtype.kind != "b" else [])
    return [of_numbers(field, numbers, is_absent) for field in flat]


def _distinct(name: str, column: pd.Series, read: Read) -> list[Column] | None:
    """For a column whose every value makes the same one field, or none."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        return None  # lists cannot be told apart by a hash, nor 1 from True
    codes, distinct = pd.factorize(column)
    flats: list[Fields] = [*(unpack(read({name: each})) for each in distinct.tolist()), {}]
    fields = set().union(*flats)
    values = [value for flat in flats for value in flat.values()]
    if len(fields) > 1 or any(type(each) is list and len(each) > 1 for each in values):
        return None
    if not fields:
        return []
    [field] = fields
    found = of_choices(field, [flat.get(field) for flat in flats], codes)
    return None if found is None else [found]

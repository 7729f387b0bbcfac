"""A pandas frame as packed features, a column at a time.

The parser stays the one rule for a value. It is asked once about a column of numbers, and once
about each distinct value of any other. A frame whose cells are not single fields goes by rows.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stream_logreg.api.values import plain
from stream_logreg.arrays import Bytes, Floats
from stream_logreg.events.event import EXACT_WHOLE, MAX_FEATURES
from stream_logreg.events.fields import missing_values
from stream_logreg.events.flatten import Fields, pack, unpack
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.pipeline import Pipeline

_RUN_BYTES = 2**20  # that are put together at a time
_ANY_NUMBER = 0.123456789
_MAP_16 = 0xDE

Read = Callable[[dict[str, Any]], bytes]


class _Cells(NamedTuple):
    """A column's entries in a MessagePack map. Row i has the name, and then `values[codes[i]]` up
    to its length. A length of 0 means that the row has no such field."""

    field: str
    values: Bytes
    lengths: NDArray[np.int64]
    codes: NDArray[np.int64] | None  # None if each row has a value of its own


def packed_rows(frame: pd.DataFrame, pipeline: Pipeline) -> list[bytes]:
    """What `Parser.read_features` would make of each row. Raises `BadEventError` as it does."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"X must be a pandas DataFrame, not a {type(frame).__name__}")
    names, settings = list(map(str, frame.columns)), pipeline.settings
    if len(set(names)) < len(names):
        raise BadEventError(Reason.BAD_FEATURE, "two columns have the same name")

    def read(row: dict[str, Any]) -> bytes:
        return pipeline.parser.read_features(plain(row))

    def by_rows(part: pd.DataFrame) -> list[bytes]:
        return [read(dict(zip(names, row[1:], strict=True))) for row in part.itertuples(name=None)]

    by_rows(frame.head(1))  # for the limits on a whole event
    missing = [each for each in missing_values(settings.events.missing) if type(each) is not str]
    columns: list[_Cells] = []
    for name, (_, column) in zip(names, frame.items(), strict=True):
        cells = _numbers(name, column, read, missing)
        if cells is None and (cells := _distinct(name, column, read)) is None:
            return by_rows(frame)
        columns += cells
    has_crosses = settings.events.cross and not settings.derives
    may_be_refused = not len(columns) == len({each.field for each in columns}) <= MAX_FEATURES
    if has_crosses or may_be_refused:
        return by_rows(frame)
    return _joined(sorted(columns, key=lambda each: each.field), len(frame))


def by_value(values: Any, rows: int, rule: Callable[[Any], float]) -> Floats:
    """The rule's result for each of a series of values, by position. A scalar is for every row."""
    if not pd.api.types.is_list_like(values):
        return np.full(rows, rule(plain(values)))
    if np.ndim(values) != 1 or len(values) != rows:
        raise ValueError(f"X has {rows} rows, so labels and weights must be series of as many")
    codes, distinct = pd.factorize(pd.Series(values))
    results = [*(rule(plain(each)) for each in distinct.tolist()), rule(None)]
    return np.asarray(np.take(results, codes))


def _numbers(name: str, column: pd.Series, read: Read, missing: list[Any]) -> list[_Cells] | None:
    """For a column that is dropped, or whose numbers are taken as they are."""
    flat = unpack(read({name: _ANY_NUMBER})) if column.dtype.kind in "biuf" else None
    if flat is None or list(flat.values()) != [_ANY_NUMBER]:
        return [] if flat == {} else None
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if (np.abs(numbers) >= EXACT_WHOLE).any():
        return None
    is_absent = np.isnan(numbers) | np.isin(numbers, missing if column.dtype.kind != "b" else [])
    values = np.empty(len(numbers), [("tag", "u1"), ("number", ">f8")])
    values["tag"], values["number"] = pack(_ANY_NUMBER)[0], numbers
    table = values.view(np.uint8).reshape(-1, values.itemsize)
    return [_Cells(field, table, values.itemsize * ~is_absent, None) for field in flat]


def _distinct(name: str, column: pd.Series, read: Read) -> list[_Cells] | None:
    """For a column whose every value makes the same one field, or none."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        return None  # lists cannot be told apart by a hash, nor 1 from True
    codes, distinct = pd.factorize(column)
    flats: list[Fields] = [*(unpack(read({name: each})) for each in distinct.tolist()), {}]
    fields = set().union(*flats)
    values = [value for flat in flats for value in flat.values()]
    if len(fields) > 1 or any(type(each) is list and len(each) > 1 for each in values):
        return None
    packed = [b"".join(map(pack, flat.values())) for flat in flats]
    lengths = np.array(list(map(len, packed)))
    if len(packed) * lengths.max() > 4 * lengths.sum() + _RUN_BYTES:
        return None  # a few long texts would make the table huge
    table = np.array(packed).view(np.uint8).reshape(len(packed), -1)
    return [_Cells(field, table, lengths, codes) for field in fields]


def _joined(columns: list[_Cells], rows: int) -> list[bytes]:
    """Each row is laid out at full width, and the bytes that it does not use are then cut out."""
    names = [np.frombuffer(pack(each.field), np.uint8) for each in columns]
    width = 3 + sum(map(len, names)) + sum(each.values.shape[1] for each in columns)
    run, packed = max(64, _RUN_BYTES // width), []
    for first in range(0, rows, run):
        part, count, at = slice(first, first + run), min(run, rows - first), 3
        table, is_used = np.empty((count, width), np.uint8), np.ones((count, width), bool)
        fields, sizes = np.zeros(count, np.int64), np.full(count, 3)
        for name, (_, values, all_lengths, all_codes) in zip(names, columns, strict=True):
            codes, start = part if all_codes is None else all_codes[part], at + len(name)
            lengths, end = all_lengths[codes], start + values.shape[1]
            table[:, at:start], table[:, start:end] = name, values[codes]
            if lengths.min() < end - start:
                is_used[:, at:end] = (
                    np.arange(at, end) < np.where(lengths, start + lengths, 0)[:, None]
                )
            fields += lengths > 0
            sizes += (lengths + len(name)) * (lengths > 0)
            at = end
        table[:, 0], table[:, 1], table[:, 2] = _MAP_16, fields >> 8, fields & 255
        data = (table if sizes.min() == width else table[is_used]).tobytes()
        packed += [data[a:b] for a, b in itertools.pairwise([0, *sizes.cumsum().tolist()])]
    return packed

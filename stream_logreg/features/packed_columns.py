"""Writing packed features, which packed.py reads, from whole columns of a table."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Floats, Indices
from stream_logreg.events.messagepack import FLOAT, MAP_16
from stream_logreg.events.packed import pack

_RUN_BYTES = 2**20  # that are put together at a time


class Column(NamedTuple):
    """A field's entries in MessagePack maps. Row i has the name, and then `values[codes[i]]` up to
    its length. A length of 0 means that the row has no such field."""

    field: str
    values: Bytes
    lengths: Indices
    codes: Indices | None  # None if each row has a value of its own


def of_numbers(field: str, numbers: Floats, is_absent: NDArray[np.bool_]) -> Column:
    values = np.empty(len(numbers), [("tag", "u1"), ("number", ">f8")])
    values["tag"], values["number"] = FLOAT, numbers
    table = values.view(np.uint8).reshape(-1, values.itemsize)
    return Column(field, table, values.itemsize * ~is_absent, None)


def of_choices(field: str, choices: list[Any], codes: Indices) -> Column | None:
    """Row i has the flat value `choices[codes[i]]`, or none if that is None. Gives None if a few
    long texts would make the table huge."""
    packed = [b"" if each is None else pack(each) for each in choices]
    lengths = np.array(list(map(len, packed)))
    if len(packed) * lengths.max() > 4 * lengths.sum() + _RUN_BYTES:
        return None
    return Column(field, np.array(packed).view(np.uint8).reshape(len(packed), -1), lengths, codes)


def joined(columns: list[Column], rows: int) -> list[bytes]:
    """Each row is laid out at full width, and the bytes that it does not use are then cut out."""
    columns = sorted(columns, key=lambda each: each.field)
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
        table[:, 0], table[:, 1], table[:, 2] = MAP_16, fields >> 8, fields & 255
        data = (table if sizes.min() == width else table[is_used]).tobytes()
        packed += [data[a:b] for a, b in itertools.pairwise([0, *sizes.cumsum().tolist()])]
    return packed

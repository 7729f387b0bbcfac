"""Parquet, read by DuckDB. The file's schema gives the types, and a record's offset is its row.

Strings are first surveyed as cells of CSV are, because numbers are often stored in them.

No text of the user's reaches SQL: columns go by position, and files by their descriptors.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from stream_logreg.config.model import ModelSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.event import MAX_EVENT_BYTES
from stream_logreg.events.fields import CHANGE_MARKS
from stream_logreg.events.numbers import is_missing, read_number
from stream_logreg.events.records import BadEventError, Reason, Records
from stream_logreg.extras import install_command
from stream_logreg.files.opening import opened, parts_of
from stream_logreg.files.tables.columns import (
    Column,
    EventWriter,
    bad_row,
    carried_places,
    not_a_number,
    plan_columns,
    with_bad_rows,
)
from stream_logreg.files.tables.survey import Survey

# A batch ends at this many cells or characters, however wide the table is.
BATCH_CELLS, BATCH_CHARACTERS = 100_000, 2**20
_MAGIC = b"PAR1"
# A few bytes can stand for gigabytes, so DuckDB's memory is bounded by the file's size.
_LEAST_MB, _UNPACKS_TIMES = 400, 50
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": True,
    "temp_directory": "",
    "threads": 1,
}
# By DuckDB's name for the type. The first match counts.
_KINDS = {
    r"(VARCHAR|ENUM.*|UUID|BLOB)\[\d*\]": "tokens",
    r".*\]": "vector",
    r"(STRUCT|MAP).*|JSON": "object",
    r"BOOLEAN": "boolean",
    r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*": "number",
    r"DATE|TIMESTAMP.*": "category (dates)",
    r".*": "category",
}


class ParquetFile:
    partitions, can_restart = (), True

    def __init__(
        self, path: Path, model: ModelSettings, given: FileSettings, carry: Sequence[str]
    ) -> None:
        settings = model.events
        self._missing = settings.missing
        self._path = path
        self.share_read = 0.0
        with self._opened() as query:
            schema = query("DESCRIBE SELECT *").fetchall()
            self._row_count: int = query("SELECT count(*)").fetchone()[0]
        kinds = [_kind(type_name) for _, type_name, *_ in schema]
        nested = {place for place, kind in enumerate(kinds) if kind in ("object", "vector")}
        columns = plan_columns([title for title, *_ in schema], model, nested)

        holders = [
            column.name
            for column, kind in zip(columns, kinds, strict=True)
            if kind in ("object", "vector") and _is_within(settings.features, column.name)
        ]
        paths = [*model.paths, *model.condition_paths, *CHANGE_MARKS]
        self.fields: dict[str, str] = {}
        for column, kind in zip(columns, kinds, strict=True):
            # As in JSON, what stands beside the features is no feature.
            beside = holders and not any(_is_within(path, column.name) for path in paths)
            self.fields[column.title] = "ignored" if beside else column.role or kind
        self._names = {
            place: column.name
            for place, column in enumerate(columns, 1)
            if column.role != "ignored"
        }
        # Those that are ignored are fetched beside the row, so that they cannot change its event.
        places = carried_places(carry, columns, settings).items()
        self._carried = {key: self._names[at + 1] for key, at in places if at + 1 in self._names}
        self._fetched = {key: at + 1 for key, at in places if key not in self._carried}
        self._writer = EventWriter(columns, settings, nested=bool(holders))
        self._decimals: dict[Column, str] = {}  # the mark of each column of numbers in strings

        surveys = {
            place: Survey(column.title, settings.missing)
            for place, column in enumerate(columns)
            if schema[place][1] == "VARCHAR" and column.role in ("", "number")
            if self.fields[column.title] != "ignored"
        }
        self._survey(surveys)
        for place, survey in surveys.items():
            if columns[place].role or survey.kind(typed_as_text=True) == "number":
                self.fields[columns[place].title] = "number (from strings)"
                self._decimals[columns[place]] = survey.decimal(given.decimal, set(), ",")

    def _survey(self, surveys: dict[int, Survey]) -> None:
        if not surveys:
            return
        cells = ", ".join(
            f"coalesce(translate(left(#{place + 1}, 200), chr(0), '?'), '')" for place in surveys
        )
        with self._opened() as query:
            rows, first = query(f"SELECT {cells}"), 1
            while chunk := rows.fetchmany(max(1, BATCH_CELLS // len(surveys))):
                for survey, column in zip(surveys.values(), zip(*chunk, strict=True), strict=True):
                    survey.add(range(first, first + len(chunk)), column)
                first += len(chunk)

    def batches(self) -> Iterator[Records]:
        groups = [list(self._names), *([place] for place in self._fetched.values())]
        arrays = (", ".join(f"#{place}" for place in group) for group in groups)
        texts = (f"left(json_array({each})::VARCHAR, {MAX_EVENT_BYTES + 1})" for each in arrays)
        with self._opened() as query:
            rows = query(f"SELECT {', '.join(texts)}")
            texts_by_row, size = {}, 0
            for row, own in enumerate(iter(rows.fetchone, None)):
                texts_by_row[row] = own
                if (size := size + sum(map(len, own))) >= BATCH_CHARACTERS:
                    self.share_read = row / max(self._row_count, row + 1)
                    yield self._records(texts_by_row)
                    texts_by_row, size = {}, 0
            self.share_read = 1.0
            yield self._records(texts_by_row)

    def _records(self, texts_by_row: dict[int, tuple[str, ...]]) -> Records:
        events, cells, bad = {}, [], []
        for row, (text, *fetched) in texts_by_row.items():
            try:
                events[row] = values = self._values(text)
            except BadEventError as error:
                bad.append(bad_row(row, text, error))
                continue
            cells.append({key: values.get(name) for key, name in self._carried.items()})
            for key, array in zip(self._fetched, fetched, strict=True):
                cells[-1][key] = json.loads(array)[0] if len(array) <= MAX_EVENT_BYTES else None
        return with_bad_rows(self._writer.records(list(events), list(events.values()), cells), bad)

    def _values(self, text: str) -> dict[str, Any]:
        if len(text) > MAX_EVENT_BYTES:
            raise BadEventError(Reason.TOO_LARGE, f"the row is over {MAX_EVENT_BYTES} bytes")
        cells = zip(self._names.values(), _decode(text), strict=True)
        values = {name: value for name, value in cells if value is not None}
        for column, decimal in self._decimals.items():
            cell = values.pop(column.name, "").strip()
            if not is_missing(cell) and cell not in self._missing:
                if (number := read_number(cell, decimal)) is None:
                    raise not_a_number(column.title, cell)
                values[column.name] = number
        return values

    @contextmanager
    def _opened(self) -> Iterator[Callable[[str], Any]]:
        """Gives a function that runs a SELECT clause on the file, and returns a cursor."""
        try:
            import duckdb
        except ImportError:
            raise SettingError(f"Parquet needs an extra: `{install_command('parquet')}`") from None

        with ExitStack() as stack:
            parts = parts_of(self._path)
            # DuckDB would take a name for a pattern, or for a URL.
            names = {f"/dev/fd/{_descriptor(each, stack)}": each.name for each in parts}
            size_mb = sum(each.stat().st_size for each in parts) / 10**6
            limit_mb = _LEAST_MB + int(_UNPACKS_TIMES * size_mb)
            try:
                config = _CONFIG | {"memory_limit": f"{limit_mb}MB"}
                database = stack.enter_context(duckdb.connect(config=config))
                database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                database.execute("SET enable_external_file_cache = false")
                yield lambda select: database.execute(
                    f"{select} FROM read_parquet(?, union_by_name = true)", [list(names)]
                )
            except duckdb.OutOfMemoryException:
                raise FatalError(
                    f"cannot read {self._path}: its rows unpack to over {limit_mb} MB"
                    " at a time; drop the column of long lists or texts with --ignore"
                ) from None
            except duckdb.Error as error:
                cause = re.sub(
                    r"/dev/fd/\d+",
                    lambda each: names.get(each[0], ""),
                    str(error).partition("\n")[0],
                )
                raise FatalError(f"cannot read {self._path} as Parquet: {cause}") from None


def _descriptor(path: Path, stack: ExitStack) -> int:
    file = stack.enter_context(opened(path))
    # A name such as x.parquet.gz often means only that the pages inside are compressed.
    is_plain = file.raw.read(len(_MAGIC)) == _MAGIC or file.content is file.raw
    file.raw.seek(0)
    if is_plain:
        return file.raw.fileno()
    unpacked = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file.content, unpacked)
    unpacked.flush()
    return unpacked.fileno()


def _kind(type_name: str) -> str:
    return next(kind for form, kind in _KINDS.items() if re.fullmatch(form, type_name, re.DOTALL))


def _is_within(path: str, column: str) -> bool:
    return f"{path}.".startswith(f"{column}.")


def _not_finite(word: str) -> None:
    """NaN is how pandas and NumPy write a missing number."""
    if word.lstrip("-") != "NaN":
        raise BadEventError(Reason.BAD_FEATURE, f"the row has {word}, not a finite number")


_decode = json.JSONDecoder(parse_constant=_not_finite).decode

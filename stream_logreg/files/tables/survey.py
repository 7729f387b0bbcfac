"""A first pass over every cell, which gives each column one type or says why it cannot.

It keeps counts and a few examples, so its memory does not grow with the file.
"""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress, islice, repeat
from operator import is_
from typing import NamedTuple

from stream_logreg.errors import FatalError
from stream_logreg.events.fields import quote
from stream_logreg.events.numbers import UNIT
from stream_logreg.files.tables.cells import Look, looks_of, shapes_of

log = logging.getLogger(__name__)

NUMBERS = (Look.WHOLE, Look.PADDED, Look.POINT, Look.COMMA, Look.EITHER, Look.INFINITE)
WORDS = (Look.BOOLEAN, Look.MEASURE, Look.DATE, Look.TEXT)
_MARKS = {"point": Look.POINT, "comma": Look.COMMA}
# With this many distinct values, numbers are a quantity and not a short list of codes.
_MANY = 12
_HEXADECIMAL = re.compile(r"[0-9a-f]{6,}|[0-9A-F]{6,}")


class Example(NamedTuple):
    line: int
    cell: str

    def __str__(self) -> str:
        return f"{quote(self.cell)} on line {self.line}"


class Survey:
    """What one column holds."""

    def __init__(self, title: str, missing: Iterable[str], header_line: int = -2) -> None:
        self._title, self._header_line = title, header_line
        self._missing = frozenset(missing)
        self._counts: Counter[Look] = Counter()
        self._examples: dict[Look, list[Example]] = {look: [] for look in Look}
        self._units: dict[str, Example] = {}
        self.width: int | None = None  # of every cell, or 0 if they differ

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        if self._missing:
            cells = ["" if cell.strip() in self._missing else cell for cell in cells]
        keys = cells if len(set(cells[:100])) < 50 else shapes_of(cells)
        counts = Counter(keys)
        looks = looks_of(counts)

        def example(row: int) -> Example:
            return Example(lines[row], cells[row].strip())

        for look in sorted(set(looks) - {Look.MISSING}):
            own = dict(compress(counts.items(), map(is_, looks, repeat(look))))
            self._counts[look] += sum(own.values())
            if len(known := self._examples[look]) < _MANY:
                distinct = (
                    own if keys is cells else dict.fromkeys(compress(cells, map(own.get, keys)))
                )
                found = [example(cells.index(cell)) for cell in islice(distinct, _MANY)]
                self._examples[look] = list({e.cell: e for e in (*found[::-1], *known)}.values())
            for width in set(map(len, map(str.strip, own))):
                self.width = width if self.width in (None, width) else 0
            if look in NUMBERS:
                for unit in sorted(set(UNIT.findall("".join(own))) - self._units.keys()):
                    self._units[unit] = example(keys.index(next(key for key in own if unit in key)))

    def has_only(self, *looks: Look) -> bool:
        return self._count(*looks) == self._counts.total()

    def examples(self, *looks: Look) -> list[Example]:
        return sorted(each for look in looks for each in self._examples[look])

    @property
    def marks(self) -> set[str]:
        """The decimal marks that its cells prove."""
        return {mark for mark, look in _MARKS.items() if self._counts[look]}

    def kind(self, typed_as_text: bool = False) -> str:
        """One of empty, number, boolean, category, or category with a remark in brackets.

        Where the file has types, digits that are stored as text are as likely to be codes.
        """
        if not self._counts.total():
            return "empty"
        if self.has_only(Look.BOOLEAN):
            return "boolean"
        if self.has_only(Look.DATE):
            return "category (dates)"
        if self._count(*WORDS):
            self._refuse_strays()
            return "category"
        padded = self.examples(Look.PADDED)
        if (padded or typed_as_text) and self.has_only(Look.PADDED, Look.WHOLE):
            code = (padded or self.examples(Look.WHOLE))[0]
            if not self.width:
                raise self._doubt(f"has {code}, which may be a code or a number", "--numeric")
            self._warn(f"codes such as {code}")
            return "category (leading zeros)" if padded else "category (digits)"
        if len(self._units) > 1:
            first, second, *_ = self._units.values()
            raise self._doubt(f"mixes units: {first} and {second}")
        return "number"

    def decimal(self, given: str, marks_in_file: set[str], separator: str) -> str:
        """The column's own cells decide, then the other columns', and only then the separator."""
        if given != "auto":
            return given
        if len(self.marks) > 1:
            point, comma = self.examples(Look.POINT)[0], self.examples(Look.COMMA)[0]
            raise self._doubt(f"mixes decimal marks: {point} and {comma}")
        if len(marks := self.marks or marks_in_file) == 1:
            return next(iter(marks))
        for example in self.examples(Look.EITHER):
            if separator != "," or "," in example.cell or marks:
                raise FatalError(
                    f"the column {quote(self._title)} has {example}, where the mark may set off"
                    " decimals or thousands; give --decimal point or --decimal comma"
                )
        return "point"

    def _refuse_strays(self) -> None:
        numbers, words = self.examples(*NUMBERS), self.examples(*WORDS)
        if self.width and all(_HEXADECIMAL.fullmatch(each.cell) for each in numbers + words):
            return
        measures, others = self.examples(Look.MEASURE), set(WORDS) - {Look.MEASURE}
        # A quantity's units repeat, and the letters of ids such as 7590-VHVEG do not.
        units = {re.sub(r"[\d.,]", "", each.cell) for each in measures}
        if len(measures) >= max(_MANY, 2 * len(units)) and self._outweigh(
            {Look.MEASURE, *NUMBERS}, others
        ):
            raise self._doubt(f"has numbers with text attached, such as {measures[0]}")
        # Strays are a few words. Whole numbers among codes, such as PC 17599, are codes too.
        codes = {each.cell for each in words if re.search(r"\d\d", each.cell)}
        is_mixed = len(words) >= _MANY or len(codes) >= max(2, len(words) / 2)
        if self._count(Look.POINT, Look.COMMA, Look.EITHER) or len(units) < len(measures) / 2:
            is_mixed = False
        if not is_mixed and self._outweigh(NUMBERS, WORDS):
            stray = words[0]
            is_at_the_top = words[-1].line <= self._header_line + 2
            raise self._doubt(
                f"has numbers, such as {numbers[0]}, but also {stray}",
                "--numeric",
                f" If that cell means no value, give --missing={shlex.quote(stray.cell[:80])}."
                * stray.cell.isprintable()
                + " If it is part of a second header, delete that line." * is_at_the_top,
            )
        if numbers:
            self._warn(f"words, but also numbers such as {numbers[0]}")

    def _outweigh(self, numbers: Collection[Look], words: Collection[Look]) -> bool:
        """In cells, or in variety: a few words such as "unknown" may fill most of a quantity."""
        variety = min(len(self.examples(*numbers)), _MANY)
        return variety > len(self.examples(*words)) or self._count(*numbers) >= self._count(*words)

    def _warn(self, content: str) -> None:
        log.warning(
            "the column %r has %s, and is read as categories; see --numeric and --categorical",
            self._title,
            content,
        )

    def _count(self, *looks: Look) -> int:
        return sum(self._counts[look] for look in looks)

    def _doubt(self, fault: str, flag: str = "", advice: str = "") -> FatalError:
        flags = ", ".join(filter(None, [flag, "--categorical"]))
        return FatalError(
            f"the column {quote(self._title)} {fault}.{advice} Correct the file, or name the"
            f" column with {flags} or --ignore"
        )

"""Tables and progress bars. Users' text is shown as text: no markup, no control characters."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table


def say(text: str) -> None:
    print(_printable(text))


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value).decode()))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, header in enumerate(headers):
        is_text = any(isinstance(row[column], str) for row in rows)
        table.add_column(
            _printable(header), justify="left" if is_text else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(cell, row))
    width = None if sys.stdout.isatty() else 200
    print()
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def cell(value: object) -> str:
    """
    >>> [cell(value) for value in (None, 12345, 0.123456, 0.00001234, "a\\x1b[2J")]
    ['-', '12,345', '0.1235', '1.234e-05', 'a\\\\x1b[2J']
    """
    match value:
        case None:
            return "-"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:#.4g}"
    return _printable(str(value))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """On standard error, if that is a terminal."""
    with Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as progress:
        task = progress.add_task(title, total=1)
        yield lambda share: progress.update(task, completed=share)


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)

"""Tables and progress bars. Users' text is shown as text: no markup, no control characters."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
import rich.table
from rich import box
from rich.console import Console
from rich.progress import Progress

from stream_logreg.printable import printable, printable_json
from stream_logreg.replay.tables import ReportTable, cell


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def print_json(value: object) -> None:
    sys.stdout.buffer.write(printable_json(msgspec.json.format(msgspec.json.encode(value))) + b"\n")


def print_tables(*tables: ReportTable) -> None:
    width = None if sys.stdout.isatty() else 200
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    for table in tables:
        drawn = rich.table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for column, header in enumerate(table.headers):
            is_text = table.holds_text(column)
            drawn.add_column(
                printable(header), justify="left" if is_text else "right", overflow="fold"
            )
        for row in table.rows:
            drawn.add_row(*(printable(cell(value)) for value in row))
        if table.rows:
            print(f"\n{printable(table.title)}")
            console.print(drawn)
    print()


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

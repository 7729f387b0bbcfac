"""`--carry` for a column that a table's reader drops, as it does one that is ignored."""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import structs

from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.records import Record
from stream_logreg.files.source import Source, open_file
from stream_logreg.outputs import DROPPED_COLUMN


def open_carrying(
    name: str, settings: ModelSettings, file_settings: FileSettings, carry: Sequence[str]
) -> Source:
    """As `open_file`. Dropped columns are read apart, so that they cannot change any event."""
    source, events = open_file(name, settings, file_settings), settings.events
    for title, kind in source.fields.items():
        if kind == "ignored" and any(f"{path}.".startswith(f"{title}.") for path in carry):
            own = EventSettings(events.label, events.positive, only=(title,), weight="none")
            try:
                other = open_file(name, ModelSettings(own), file_settings)
            except FatalError:  # its type is in doubt, which may be why it is ignored
                as_text = structs.replace(own, categorical=(title,))
                other = open_file(name, ModelSettings(as_text), file_settings)
            source = _Carrying(source, other)
    return source


class _Carrying:
    partitions = ()

    def __init__(self, source: Source, other: Source) -> None:
        self._source, self._other = source, other
        self.fields = source.fields

    @property
    def share_read(self) -> float:
        return self._source.share_read

    def batches(self) -> Iterator[list[Record]]:
        others = chain.from_iterable(self._other.batches())
        for records in self._source.batches():
            for record, other in zip(records, others, strict=False):
                if other.decoded is None:
                    record.headers = [*(record.headers or ()), (DROPPED_COLUMN, other.value)]
            yield records

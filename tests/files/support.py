"""A file's events as the parser would be given them."""

import json
from typing import NamedTuple

from stream_logreg.config.sources import FileSettings
from stream_logreg.events.records import Records
from stream_logreg.files.source import open_file
from tests.support import settings


class Table(NamedTuple):
    fields: dict
    records: Records

    @property
    def events(self):
        return [json.loads(record.value) for record in self.records if record.decoded is None]

    @property
    def rejects(self):
        """Messages by line number."""
        return {each.offset + 1: str(each.decoded) for each in self.records if each.decoded}

    def column(self, name):
        return [event.get(name) for event in self.events]


def read(path, **given):
    of_file = {name: given.pop(name) for name in FileSettings.__struct_fields__ if name in given}
    source = open_file(str(path), settings(**given), FileSettings(**of_file))
    return Table(source.fields, Records.concatenate(list(source.batches())))

"""What a record means must not drift, since a stored model has learned from that meaning.

pinned.json holds the digests. Change one only with an entry in the changelog.
"""

import hashlib
import json
from pathlib import Path

import pytest

from stream_logreg.events.parser import Parser
from stream_logreg.events.records import Records
from tests.events.mutations import NAMES, mutants
from tests.support import settings

PINNED = Path(__file__).with_name("pinned.json")


def meaning_of(parser, record):
    events = parser.parse(Records.of([record])).events
    if not len(events):
        return "rejected"
    labels = tuple(events.labels[0].tolist()) if events.has_labels[0] else None
    is_flat = bool(events.shapes.item())
    arrival = parser.settings.join.label_window and (events.times_ms.item(), is_flat)
    return repr((events.ids[0], events.features[0, 0], labels, events.weights.item(), arrival))


def digest_of(name, derive, interpret):
    given, records = mutants(name, seed=0, count=400)
    parser = Parser(settings(derive=derive, interpret=interpret, **given))
    meanings = [meaning_of(parser, record) for record in records]
    assert 0 < meanings.count("rejected") < 380
    return hashlib.sha256(repr(meanings).encode()).hexdigest()[:16]


@pytest.mark.parametrize("name", NAMES)
def test_mutated_records_mean_what_they_did(name):
    """The first two are as a model of release 0.2.0 reads them."""
    digests = [
        digest_of(name, each, interpret) for interpret in (False, True) for each in (True, False)
    ]
    assert digests == json.loads(PINNED.read_text())[name]

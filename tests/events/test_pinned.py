"""What a record means must not drift, since a stored model has learned from that meaning.

pinned.json holds the digests. Change one only with an entry in the changelog.
"""

import hashlib
import json
from pathlib import Path

import pytest

from stream_logreg.events.parser import Parser
from tests.events.mutations import NAMES, mutants
from tests.support import settings

PINNED = Path(__file__).with_name("pinned.json")


def meaning_of(parser, record):
    events, rejections, _ = parser.parse_all([record])
    if rejections:
        return "rejected"
    [event] = events
    arrival = event.arrival and (event.arrival.time_ms, event.arrival.is_flat)
    return repr((event.id, event.features, event.labels, event.weight, arrival))


def digest_of(name, derive):
    given, records = mutants(name, seed=0, count=400)
    parser = Parser(settings(derive=derive, **given))
    meanings = [meaning_of(parser, record) for record in records]
    assert 0 < meanings.count("rejected") < 380
    return hashlib.sha256(repr(meanings).encode()).hexdigest()[:16]


@pytest.mark.parametrize("name", NAMES)
def test_mutated_records_mean_what_they_did(name):
    assert [digest_of(name, True), digest_of(name, False)] == json.loads(PINNED.read_text())[name]

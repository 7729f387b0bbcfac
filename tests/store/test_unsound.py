"""A state whose checksum is right, but whose lengths or indices are not, is refused."""

import numpy as np
import pytest
from msgspec import structs

from stream_logreg.errors import FatalError
from stream_logreg.events.event import Event
from stream_logreg.events.flatten import pack
from stream_logreg.features import as_given
from stream_logreg.features.derived.encode import HISTORY_ROWS
from stream_logreg.features.examples import Batch
from stream_logreg.features.vocabulary import Name, Vocabulary
from stream_logreg.store.format import (
    Snapshot,
    decode_commit,
    decode_snapshot,
    encode_events,
    encode_snapshot,
)
from tests.admin.support import challenged
from tests.support import learn, records, stream

CUT_SHORT = b"\x81\xa1x\xda\xff\xff"


def spoil_waiting(**fields):
    def spoil(live):
        entries = live.join.waiting.entries
        entries["e0"] = structs.replace(entries["e0"], **fields)

    return spoil


FAULTS = {
    "features": spoil_waiting(features=CUT_SHORT),
    "a view": spoil_waiting(views=(CUT_SHORT,)),
    "a ticket": spoil_waiting(ticket=-5000),
    "a cross": lambda live: live.model.deriver.save()["found"].fill(10**9),
    "the history": lambda live: np.put(
        live.model.deriver.save()["counters"], HISTORY_ROWS, -(2**14)
    ),
    "a timeline": lambda live: setattr(live.challengers["c"].timeline, "count", 10**9),
}


@pytest.mark.parametrize("spoil", FAULTS.values(), ids=FAULTS)
def test_a_snapshot_is_refused(spoil):
    events = [each | {"time": 1, "label": None} for each in stream(3)]
    spoil(live := challenged(learn(events, label_window="1h")[0], "c:ignore=x"))
    with pytest.raises(FatalError, match="it is damaged"):
        decode_snapshot(encode_snapshot(Snapshot(live)), "it")


@pytest.mark.parametrize(
    ("field", "value"), [("features", CUT_SHORT), ("views", (CUT_SHORT,)), ("labels", (1.0, 0.0))]
)
def test_a_commit_is_refused(field, value):
    result = learn([])[0].step(records(stream(2)))
    setattr(result.events[0], field, value)
    with pytest.raises(FatalError, match="it is damaged"):
        decode_commit(encode_events(result), "it")(learn([])[0])


def test_a_first_name_may_be_longer_than_a_new_vocabulary():
    vocabulary, event = Vocabulary(10), Event(None, None, pack({"t": "x" * 9600}), (1.0,), 1, True)
    as_given.encode(vocabulary, Batch.of([event], 1))
    assert vocabulary.names() == [Name("t", "x" * 9600)]

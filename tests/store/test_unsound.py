"""A state whose checksum is right, but whose lengths or indices are not, is refused."""

from dataclasses import replace

import numpy as np
import pytest

from stream_logreg.arrays import objects
from stream_logreg.errors import FatalError
from stream_logreg.events.packed import pack
from stream_logreg.features import as_given
from stream_logreg.features.derived.encode import HISTORY_ROWS
from stream_logreg.features.vocabulary import Name, Vocabulary
from stream_logreg.model.entities.choice import Schedule
from stream_logreg.store.format import (
    Snapshot,
    decode_commit,
    decode_snapshot,
    encode_events,
    encode_snapshot,
)
from tests.admin.support import challenged
from tests.support import batch_of, learn, records, stream

CUT_SHORT = b"\x81\xa1x\xda\xff\xff"


def spoil(array, value):
    array[0] = value


FAULTS = {
    "features": lambda live: spoil(live.join._features[1], CUT_SHORT),
    "a view": lambda live: spoil(live.join._features[1, 1:], CUT_SHORT),
    "a ticket": lambda live: spoil(live.join._pool.entries["ticket"][1:], -5000),
    "a ticket that two hold": lambda live: spoil(live.join._pool.entries["ticket"][2:], 0),
    "a clock": lambda live: spoil(live.join.state.clocks["leaps"], 101),
    "a claim": lambda live: (
        live.join.state.topics[0].claimants.fill(7) or spoil(live.join.state.topics["claims"], 1)
    ),
    "a cross": lambda live: live.model.deriver.save()["found"].fill(10**9),
    "the history": lambda live: np.put(
        live.model.deriver.save()["counters"], HISTORY_ROWS, -(2**14)
    ),
    "a review": lambda live: setattr(live.model.entities, "_schedule", Schedule(age=10**6)),
    "readings": lambda live: live.model.entities.fields.append("other"),
    "a timeline": lambda live: setattr(live.challengers["c"].timeline, "count", 10**9),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_snapshot_is_refused(fault):
    events = [each | {"time": 1, "label": None} for each in stream(3)]
    fault(live := challenged(learn(events, label_window="1h", entity="colour")[0], "c:ignore=x"))
    with pytest.raises(FatalError, match="it is damaged"):
        decode_snapshot(encode_snapshot(Snapshot(live)), "it")


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("features", objects([CUT_SHORT])[:, None]),
        ("features", objects([None])[:, None]),
        ("features", objects([b"\x80"] * 2)[None]),
        ("labels", np.ones((1, 2))),
    ],
)
def test_a_commit_is_refused(column, values):
    result = learn([])[0].step(records(stream(1)))
    result = result._replace(events=replace(result.events, **{column: values}))
    with pytest.raises(FatalError, match="it is damaged"):
        decode_commit(encode_events(result), "it")(learn([])[0])


def test_sightings_of_other_events_are_refused():
    result = learn([], entity="colour")[0].step(records([{"colour": "red"}] * 2))
    fewer = result.published._replace(sightings=result.published.sightings.take(slice(1)))
    with pytest.raises(FatalError, match="it is damaged"):
        decode_commit(encode_events(result._replace(published=fewer)), "it")(learn([])[0])


def test_a_first_name_may_be_longer_than_a_new_vocabulary():
    as_given.encode(vocabulary := Vocabulary(10), batch_of([pack({"t": "x" * 9600})]))
    assert vocabulary.names() == [Name("t", "x" * 9600)]

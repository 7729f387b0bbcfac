"""As readers.py, for record batches, the flattener, the join and entities."""

import copy
import math
import struct
from contextlib import suppress

import numpy as np
from crc32c import crc32c
from kafka.record import MemoryRecords, MemoryRecordsBuilder
from msgspec import structs

from stream_logreg.arrays import objects
from stream_logreg.errors import FatalError
from stream_logreg.events import packed
from stream_logreg.events.event import Events
from stream_logreg.events.flattener import flattener
from stream_logreg.events.times import LAST_EPOCH_MS
from stream_logreg.join.join import LabelJoin
from stream_logreg.join.saved import SavedJoin
from stream_logreg.kafka.kafka_python import batches, producer
from stream_logreg.kafka.protocol import Partition, UndecodableError
from stream_logreg.pipeline import Pipeline
from tests.bounds.support import mutated, rngs
from tests.events.mutations import KEYS, VALUES
from tests.kafka.test_batches import message
from tests.support import records, settings

NAMES = ["a", "b", "a.b", "#", "a[]", "0", "int", "size", "indices", "values", *KEYS[-6:]]
SCALARS = [each for each in VALUES if type(each) not in (list, dict) and each != "\ud800"]
SCALARS += [-33, 255, -129, 2**16, -(2**31) - 1, 2**63, 2**64, 0.3, 1e19, "\x02x y", "12"]


def nested(rng, depth=0):
    kind = rng.randrange(2) if depth == 0 else rng.randrange(4 + 4 * depth)
    count = rng.choice([0, 1, 1, 2, 3, 3, 4, 17] if depth < 2 else [0, 1, 2, 3])
    if kind in (0, 1):
        return {rng.choice(NAMES): nested(rng, depth + 1) for _ in range(count)}
    if kind == 2:
        return [nested(rng, depth + 1) for _ in range(count)]
    if kind == 3:
        return [{n: nested(rng, depth + 2) for n in rng.sample(NAMES[:4], 2)} for _ in range(count)]
    return rng.choice(SCALARS if rng.random() < 0.15 else [1, 7, 0.1, 0.7, "x", "y z", True])


def flags(rng):
    patterns = ["a", "b", "*.a", "a.*", "a.b", "*#", "*.0"]
    given = {
        flag: rng.choice(patterns) for flag in ("ignore", "only", "text", "numeric", "categorical")
    }
    given |= {"missing": ["7", "x", "0"], "cross": "a:*"}
    return {k: v for k, v in given.items() if rng.random() < 0.25} | {"derive": rng.random() < 0.6}


def test_any_event_is_flattened_in_bounds_whatever_the_room(monkeypatch):
    accepted = 0
    for rng in rngs(40):
        chosen, events = settings(**flags(rng)), [nested(rng) for _ in range(40)]
        found = []
        for size_bytes in (rng.randrange(16, 200), 2**20):
            monkeypatch.setattr(flattener, "_USUAL_BYTES", size_bytes)
            found.append(flattener.Flattener(chosen).flatten(events, ["2020-01-01T00:00"] * 40))
        assert found[0].features == found[1].features
        packed.check(sound := list(filter(None, found[0].features)))
        accepted += len(sound)
    assert accepted > 800


def as_batch(body, count):
    builder = MemoryRecordsBuilder(2, 0, 0)
    builder.close()
    batch = bytearray(builder.buffer()) + body
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">i", batch, 23, count - 1)
    struct.pack_into(">i", batch, 57, count)
    struct.pack_into(">I", batch, 17, crc32c(batch[21:]))
    return bytes(batch)


def test_any_bytes_as_a_record_batch_are_refused_or_read_as_the_library_reads_them():
    def ours(batch):
        runs = batches.read_runs(Partition("t", 0), batch, [], 0)
        return [(r.offset, r.key, r.value, len(r.headers or ())) for run, _ in runs for r in run]

    def the_librarys(batch):
        return [(r.offset, r.key, r.value, len(r.headers)) for r in next(MemoryRecords(batch))]

    refused = 0
    for rng in rngs(40):
        sent = [(0, *(each and each[:70] for each in message(rng)[1:3]), None) for _ in range(4)]
        sent += [(0, None, None, [("", None)] * rng.choice([1, 70])), message(rng)][
            : rng.randrange(3)
        ]
        [(count, body)] = [(n, bytes(each)) for n, each in producer.framed(sent, 2**30)]
        intact = ours(as_batch(body, count))
        assert [each[1:3] for each in intact] == [each[1:3] for each in sent]
        for _ in range(50):
            batch = as_batch(mutated(rng, body), count + rng.choice([0, 0, 0, -1, 1, 2**30, -99]))
            try:
                found = ours(batch)
            except UndecodableError:
                refused += 1
                continue
            with suppress(Exception):  # it is stricter about a header's name
                expected = found
                expected = the_librarys(batch) if found else []
            # A record's attributes are one unused byte, which the library reads as a varint.
            assert found in (expected, intact)
    assert refused > 1000


def test_the_densest_messages_are_framed_in_bounds():
    for sent in ([(0, None, None, None)], [(None, None, None, None)] * 70_000):
        assert sum(count for count, _ in producer.framed(sent, 2**30)) == len(sent)


class AnyModels:
    def run(self, batch):
        assert (batch.tickets >= -1).all()

    def importances(self, tickets):
        return 1.0 + tickets % 3

    def note_evicted(self, tickets, ids, deadlines_ms, now_ms):
        assert len(tickets) == len(ids) == len(deadlines_ms)


def test_a_join_stays_in_bounds_at_any_times_and_from_any_state_that_passes():
    learned = 0
    for rng in rngs(30):
        given = {"missing_label": rng.choice(["drop", "negative"]), "label": ["a", "b"]}
        given |= {
            "max_pending": rng.choice([1, 40, 10**6]),
            "labels_topic": rng.choice([None, "l"]),
            "labels_time": rng.choice([None, "known"]),
        }
        join = LabelJoin.of(settings(label_window="10s", **given), gives_shares=True)
        random, models = np.random.default_rng(rng.randrange(2**32)), AnyModels()
        for step in range(8):
            count = rng.choice([0, 1, 300, 1500])
            events = Events.blank(count, 2, 1)
            events.ids[:] = objects(random.integers(0, rng.choice([30, 3000]), count).tolist())
            events.features[random.random(count) < 0.6] = packed.NO_FEATURES
            events.labels[:] = random.choice([0, 1, 1, math.nan], (count, 2))
            events.times_ms[:] = (
                10**12 + 30 * np.arange(count) + step * rng.choice([0, 10**4, 10**9])
            )
            events.times_ms[random.random(count) < 0.03] = rng.choice([0, LAST_EPOCH_MS])
            events.known_ms[:] = (events.times_ms + 5000) * random.integers(0, 2, count)
            events.label_weights[:] = random.choice([0, 2, math.nan, math.nan], count)
            events.shapes[:] = random.choice([0, -1, 2**24, 2**25 + 9, -(2**63)], count)
            events.partitions[:] = random.integers(0, rng.choice([1, 3, 50]), count)
            events.on_labels_topic[:] = ~events.has_features & bool(given["labels_topic"])
            learned += join.process(events, models, rng.choice([math.inf, 5000])).batch.learns.sum()
            saved = copy.deepcopy(join.save())
            if rng.random() < 0.3:
                part = rng.choice([each for each in saved.state if each.size])
                part[rng.choice(part.dtype.names)] = rng.choice([-1, 0, 1, 100, 2**62])
            elif rng.random() < 0.2:
                saved.expect_other_input(join.rules)
            with suppress(ValueError):
                join.restore(SavedJoin.of(saved.stored(), 2, 1))
        join.finish(models)
    assert learned > 1000


def test_entities_stay_in_bounds_on_any_events_and_from_any_state_that_passes():
    counted = 0
    for rng in rngs(12):
        given = {"entity": rng.sample(["auto", *NAMES[:4]], 3), "max_entities": 100}
        given |= rng.choice([{}, {"label_window": "5s", "missing_label": "negative"}])
        given |= {"max_pending": rng.choice([5, 1000])}
        pipeline = Pipeline(settings(label=["y", "z"], **given))
        for step in range(6):
            events = [
                {"id": rng.randrange(60), "time": 10**9 + step * 3, "y": rng.choice([0, 1, None])}
                | {"features": nested(rng) | {"a": rng.randrange(200), "b": rng.choice(SCALARS)}}
                for _ in range(rng.choice([0, 1, 150]))
            ]
            events += [{"id": n, "time": 10**9 + step * 3, "z": 1} for n in range(0, 60, 7)]
            pipeline.step(records(events), reasons=rng.randrange(2))
            counted += pipeline.model.entities.counts["values"]
            saved = pipeline.save()
            entities = saved.models["default"].entities
            arrays = rng.choice([entities.learned, entities.waiting])
            name = rng.choice(list(arrays))
            noise = memoryview(rng.randbytes(arrays[name].data.nbytes))
            arrays[name] = structs.replace(arrays[name], data=noise)
            with suppress(ValueError, FatalError), np.errstate(all="ignore"):
                Pipeline.restore(saved).step(records(events * 2))
    assert counted > 2000

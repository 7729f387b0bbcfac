"""Properties of the compiled readers. `make fuzz` runs them with NUMBA_BOUNDSCHECK=1, under
which an index outside an array raises IndexError."""

import random
from contextlib import suppress

import msgspec
import numpy as np
import pytest

from stream_logreg import simd
from stream_logreg.compiled import entry_point
from stream_logreg.events import packed
from stream_logreg.events.event import MAX_VALUE
from stream_logreg.events.packed import pack
from stream_logreg.features import as_given
from stream_logreg.features.names import fields_of
from stream_logreg.features.vocabulary import Name, Vocabulary
from stream_logreg.model.model import Model
from tests.bounds.support import mutated, rngs
from tests.support import batch_of, settings

PIECES = [
    *["0", "1", "9", "-", "+", ".", "e", ":", "/", "T", "pm", "$", "_", "a", "Z"],
    *[" ", "\t", "\x00", "\x02", "\x1f", "é", "Ⱥ", "İ", "北", "😀", "\U0010ffff"],
    *["2024-01-31", "23:59", "9e15", "4e18", "-9007199254740991"],
]
NUMBERS = [0.0, 1.0, -0.25, 5e-324, 1.7e9, 1.7e15, 3.9e18, 1 - 2.0**53, MAX_VALUE, -MAX_VALUE]
# Of a text in pieces or a list in tokens: around those at which a header grows.
LENGTHS = [0, 1, 1, 1, 2, 2, 3, 4, 6, 15, 16, 31, 32, 255, 256]
FIRST = pack({"z": ["a" * 2045]})  # takes slot 0, and half of a new vocabulary's bytes


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice(LENGTHS)))


def value(rng):
    tokens = [rng.choice(PIECES) * rng.randrange(3) for _ in range(rng.choice(LENGTHS[:11]))]
    return rng.choice([None, True, rng.choice(NUMBERS), rng.random(), text(rng), text(rng), tokens])


def features(rng):
    names = [rng.choice(["", "a", "b", "c", text(rng)]) for _ in range(rng.choice(LENGTHS[:11]))]
    return pack({name: value(rng) for name in names})


def is_sound(data):
    with suppress(ValueError):
        packed.check([data])
        return True
    return False


def read(batches, **given):
    """The vocabulary that has read these, in which every name must be whole."""
    chosen = settings(**given)
    model = Model(chosen.learning, chosen.events)
    for batch in batches:
        if not model.deriver:
            as_given.encode(model.vocabulary, batch)
            continue
        for vectors in model.deriver.encode(batch):
            assert vectors.rows[: vectors.starts[-1]].max() <= len(model.vocabulary)
            model.deriver.note(vectors, np.full_like(vectors.lessons.labels, 0.5))
    vocabulary, copy = model.vocabulary, Vocabulary(chosen.events.max_features)
    copy.extend(vocabulary.save())
    assert len(copy) == len(vocabulary)
    _, counts, numbers = fields_of(vocabulary.table, np.arange(len(vocabulary)))
    assert counts.sum() == len(numbers)
    return vocabulary


READERS = pytest.mark.parametrize(
    "given",
    [
        {"derive": False},
        {"derive": False, "max_features": 40},
        {"derive": True},
        {"derive": True, "cross": ["c:*", "a:b:c:a:b"], "max_features": 5000},
    ],
    ids=str,
)


@entry_point
def _first_of_four(array, at):
    simd.store(array, (0,), simd.load(array, (at,)))
    return array[0]


def test_the_checks_are_on_and_cover_vectors():
    assert _first_of_four(np.arange(8.0), 4) == 4
    with pytest.raises(IndexError):
        _first_of_four(np.arange(8.0), 5)


def test_stored_features_pass_only_if_msgspec_reads_them_as_flat_features():
    passed = 0
    decode = msgspec.msgpack.Decoder(dict[str, float | bool | str | list[str] | None]).decode
    for count, rng in enumerate(rngs(300), 1):  # noqa: B007
        whole = features(rng)
        assert is_sound(whole)
        for data in (mutated(rng, whole) for _ in range(30)):
            if is_sound(data):
                passed += 1
                assert all(abs(v) <= MAX_VALUE for v in decode(data).values() if type(v) is float)
    assert 1.6 * count < passed < 16 * count


@pytest.mark.parametrize(
    "rows",
    [
        [b""],
        [b"\x81\xa1x", b"\xc3\x80"],  # whole only if they are joined
        [b"\xdf\xff\xff\xff\xff"],
        [b"\x81\xa1x\xdd\xff\xff\xff\xff\xa0"],
        [b"\x81\xa1x\xdb\xff\xff\xff\xffa"],
        [b"\x81\xa1x\xa1\xf0"],
        [b"\x81\xa1\xfe\xc3"],
        [b"\x81\xa1x\xa3\xed\xa0\x80"],
        *([pack({"x": each})] for each in (7, np.inf, np.nan, {}, [[]], [1.0], b"x")),
    ],
    ids=repr,
)
def test_unsound_features_are_refused(rows):
    with pytest.raises(ValueError, match="malformed"):
        packed.check(rows)


@READERS
def test_whatever_passes_is_read_in_bounds(given):
    for rng in rngs(40):  # new vocabularies, whose arrays are small, and batches that end anywhere
        rows = [features(rng) for _ in range(8)]
        rows += filter(is_sound, [mutated(rng, each) for each in rows * 3])
        assert len(read([batch_of([each]) for each in rows] + [batch_of(rows)], **given))


@READERS
def test_a_name_of_any_length_is_kept_whole(given):
    for size in [*range(2040, 2052), 9600, 70_000]:
        long = "x" * size
        assert read([batch_of([FIRST, pack({long: 1.0})])], **given).name(1) == Name(long, None)
        assert read([batch_of([FIRST, pack({"t": [long]})])], **given).name(1) == Name("t", long)


@READERS
def test_the_densest_and_the_widest_events_are_read_in_bounds(given):
    wide = {f"{n:x}": "9e15" for n in range(70_000)}  # 32-bit headers; more readings than are kept
    dense = [{"": "$" * 70_000}, {"a": [""] * 70_000, "b": 1.0}, {"": "4e9"}, {"": True}]
    for fields in [*dense, wide]:
        assert is_sound(pack(fields))
        vocabulary = read([batch_of([FIRST, pack(fields), pack(fields)])], **given)
        assert vocabulary.name(1).field == min(fields)


def test_a_cross_that_an_event_cannot_fill_tries_no_combination():
    """There are 81 million, and each would be followed by a search of the event."""
    tokens = [f"t{n}" for n in range(9000)]
    vocabulary = read([batch_of([pack({"a": tokens, "b": tokens})])], cross="a:b:c")
    assert len(vocabulary) == 18_000


def test_crosses_are_found_and_read_in_bounds():
    rng = random.Random(2)
    rows = [{f"f{n:03}": rng.choice("xy") for n in range(120)} for _ in range(1100)]
    labels = [float(each["f000"] == each["f001"]) for each in rows]
    assert read([batch_of(list(map(pack, rows)), labels)]).is_cross_of().any()


def test_any_bytes_as_stored_names_are_indexed_in_bounds():
    for rng in rngs(300):
        saved = bytes(rng.choices(b"a\x1f\xfb\xfc\xfd\xfe\xfe\xff", k=rng.choice(LENGTHS)))
        (vocabulary := Vocabulary(100)).extend(saved)
        assert len(vocabulary) == saved.count(0xFE)
        _, counts, numbers = fields_of(vocabulary.table, np.arange(len(vocabulary)))
        assert counts.sum() == len(numbers)

"""The compiled vocabulary against a slow, obvious one."""

import math
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logreg.events.packed import pack
from stream_logreg.features import as_given
from stream_logreg.features.vocabulary import Name, Vocabulary
from tests.support import batch_of

# Between them these take every length of header that MessagePack has for what is allowed.
texts = st.sampled_from(["", "a", "b=é", "c" * 40, "\U0001f600" * 200]) | st.text("xy", max_size=6)
tokens = st.lists(texts, unique=True, max_size=20)
features = st.builds(
    lambda numbers, others: numbers | {f"_{name[1:]}": value for name, value in others.items()},
    st.dictionaries(texts, st.floats(-9, 9) | st.booleans() | st.none(), max_size=20),
    st.dictionaries(texts, texts | tokens, max_size=4),
)


def fnv(name):
    state, parts = 0xCBF29CE484222325, [part.encode() for part in name[:2] if part is not None]
    for byte in b"\xff".join(parts):
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state


def obvious_row(names, flat, learns, max_features):
    numbers, categories = Counter(), {}
    for field, value in sorted(flat.items()):
        is_number = isinstance(value, float | bool)
        for token in [None] if is_number else [value] if isinstance(value, str) else value or []:
            name = Name(field, token)
            if name not in names and len(names) >= max_features:
                name = Name(fnv(name) % (max_features // 4), None if is_number else "")
            if name not in names and learns:
                names.append(name)
            if name in names and is_number:
                numbers[names.index(name)] += value
            elif name in names:
                categories[names.index(name)] = None
    return list(numbers.items()), list(categories)


@settings(max_examples=150)
@given(st.lists(st.tuples(features, st.booleans()), max_size=8), st.sampled_from([8, 40, 1000]))
def test_it_agrees_with_the_obvious_one_across_a_restart(rows, max_features):
    vocabulary, names = Vocabulary(max_features), []
    for batch in (rows[:3], rows[3:]):
        labels = [1 if learns else math.nan for _, learns in batch]
        out, _ = as_given.encode(vocabulary, batch_of([pack(flat) for flat, _ in batch], labels))
        for row, (flat, learns) in enumerate(batch):
            numbers = slice(*out.number_starts[row : row + 2])
            assert (
                list(zip(out.number_slots[numbers], out.number_values[numbers], strict=True)),
                list(out.category_slots[slice(*out.category_starts[row : row + 2])]),
            ) == obvious_row(names, flat, learns, max_features)
        saved, vocabulary = vocabulary.save(), Vocabulary(max_features)
        vocabulary.extend(saved)
    assert vocabulary.names() == names

"""The crosses that `--cross` names, for a model that does not make them itself."""

import itertools
import math

from stream_logreg.events.event import MAX_FEATURES
from stream_logreg.events.flattener.answers import shortened, too_many_features
from stream_logreg.events.packed import CROSS_MARK, Fields, pack, unpack
from stream_logreg.events.selection import matcher


def with_crosses(features: bytes, crosses: list[list[str]], derives: bool) -> bytes:
    """They count toward the limit even where the model `derives`, and so makes them."""
    flat: Fields = unpack(features)
    count = sum([len(value) or 1 if type(value) is list else 1 for value in flat.values()])
    choices = {
        name: value if type(value) is list else [value]
        for name, value in flat.items()
        if type(value) in (str, list) or derives
    }
    for cross in crosses:
        named = (list(filter(matcher(each), choices)) if "*" in each else [each] for each in cross)
        for names in itertools.product(*named):
            values = [choices.get(name, []) for name in names]
            if (count := count + (math.prod(map(len, values)) or 1)) > MAX_FEATURES:
                raise too_many_features()
            # `*` does not cross a field with itself.
            if not derives and len(set(names)) == len(set(cross)):
                combinations = map(CROSS_MARK.join, itertools.product(*values))
                flat[shortened(CROSS_MARK.join(names))] = sorted(set(map(shortened, combinations)))
    return features if derives else pack(flat)

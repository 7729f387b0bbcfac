"""Seeds for the readers' properties. `FUZZ_SECONDS=N` keeps each property going for so long."""

import itertools
import os
import random
import time


def rngs(count):
    until_s = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", "0"))
    seeds = itertools.takewhile(
        lambda n: n < count or time.monotonic() < until_s, itertools.count()
    )
    return map(random.Random, seeds)


def mutated(rng, data):
    at, kind = rng.randrange(len(data)), rng.randrange(4)
    byte = bytes([rng.choice([rng.randrange(256), rng.randrange(0xC0, 0xE0)])])
    return data[:at] + [b"", data[at + 1 :], byte + data[at:], byte + data[at + 1 :]][kind]

"""The step gives the same bits on any processor."""

import json
import math
import os
import re
import subprocess
import sys
from decimal import Decimal, localcontext
from pathlib import Path

import numpy as np
import pytest

from stream_logreg.features import as_given, scaling
from stream_logreg.features.derived import encode, search
from stream_logreg.model import ieee, loop
from stream_logreg.store.format import state_digest
from tests.support import learn, stream

SETUPS = [
    {},
    {"max_features": 200},
    {"prior": 0.1, "negative_sample_rate": 0.3, "l1": 1e-4, "l2": 1e-3},
    {"batch_size": 7},
    {"optimizer": "ftrl", "l1": 0.1},
    {"model": "adaline"},
    {"label_window": "20s", "missing_label": "negative"},
]


def units_off(ours, exact):
    return abs(Decimal(ours) - exact) / Decimal(math.ulp(float(exact)))


def test_exp_and_log_are_within_one_unit_in_the_last_place():
    random = np.random.default_rng(0)
    with localcontext(prec=40):
        for x in [*random.uniform(-745, 709.7, 2000), *random.normal(size=2000), 1e-20, -1e-300]:
            assert units_off(ieee.exp(x), Decimal(x).exp()) < 1
        for x in [*10 ** random.uniform(-323, 308, 2000), *random.uniform(0.5, 2, 2000), 5e-324]:
            assert units_off(ieee.log(x), Decimal(x).ln()) < 1


@pytest.mark.parametrize(
    ("x", "expected"),
    [(0.0, 1), (710.0, math.inf), (1e300, math.inf), (-746.0, 0), (-math.inf, 0), (math.nan,) * 2],
)
def test_exp_at_its_limits(x, expected):
    assert np.array_equal(ieee.exp(x), expected, equal_nan=True)


def results():
    events = [each | {"time": 1_700_000_000 + at} for at, each in enumerate(stream(3000))]
    runs = (learn(events, **setup) for setup in SETUPS)
    return [[state_digest(pipeline), [p.probability for p in said]] for pipeline, said, _ in runs]


def floating_point_calls():
    """The functions of floats that the step's code needs from a library or from LLVM."""
    functions = loop._loop, as_given.fill_rows, scaling._scale, encode.encode, search._score
    functions += ieee._take_sigmoids, ieee.log
    code = "".join(text for each in functions for text in each.inspect_llvm().values())
    declared = re.findall(r"^declare ([^@]*)@([\w.]+)\((.*)", code, re.M)
    return sorted(
        {name for gives, name, takes in declared if "double" in gives and "double" in takes}
    )


@pytest.mark.exhaustive  # it compiles everything again
def test_a_generic_processor_gives_the_same_bits_and_needs_only_square_roots(tmp_path):
    program = (
        "import json; from tests.model import test_ieee as t;"
        " print(json.dumps([t.results(), t.floating_point_calls()]))"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | generic,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        check=True,
    )
    theirs, calls = json.loads(done.stdout)
    assert theirs == results()
    assert {re.sub(r"^llvm\.|\.\w*f64$", "", name) for name in calls} - {"fabs", "copysign"} == {
        "sqrt"
    }

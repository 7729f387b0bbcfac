"""The compiled readers stay inside their arrays, whatever they are given."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["readers", "walkers"])
def test_their_properties_hold_with_bounds_checks_on(name):
    """In a process of its own, since numba reads the variable once. Checks are slow to compile
    and to run, so the other tests go without."""
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"tests/bounds/{name}.py"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]

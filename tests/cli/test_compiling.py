from numba import njit

from stream_logreg.cli import replay
from tests.harness import cli


def test_only_a_compilation_is_announced_and_only_once(monkeypatch):
    functions = njit(lambda: 1), njit(lambda: 2)
    monkeypatch.setattr(replay, "replay", lambda *_: [each() for each in functions])
    first, second = (cli("replay", __file__).err for _ in range(2))
    assert first.count("compiling for this processor") == 1
    assert not second

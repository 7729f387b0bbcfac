import logging

from numba import njit

from stream_logreg.service import warm_up


def test_only_a_compilation_is_announced_and_only_once(caplog, monkeypatch):
    first, second = njit(lambda: 1), njit(lambda: 2)
    monkeypatch.setattr(warm_up._ANNOUNCER, "has_spoken", False)
    caplog.set_level(logging.INFO, warm_up.log.name)
    first()
    with warm_up.announcing_compilation():
        first()
        assert not caplog.text
        second(), njit(lambda: 3)()
    assert caplog.text.count("compiling for this processor") == 1

"""`run` and `serve` while they compile. A function that is never cached stands for the kernels."""

import signal
import urllib.request

import pytest
from numba import njit

from deploy.broker.cluster import free_ports
from stream_logreg.pipeline import Pipeline
from stream_logreg.service import run, serve
from stream_logreg.service.monitor import STUCK_AFTER_S
from stream_logreg.service.warm_up import warm_up
from tests.harness import cli
from tests.log.support import QuickClock
from tests.support import stream, write_events


@pytest.fixture(params=["run", "run FILE", "serve", "serve FILE"])
def start(request, monkeypatch, tmp_path):
    """Runs a command, and calls `act` with its URL where the command first compiles."""
    events, model = write_events(tmp_path / "events", stream(5)), tmp_path / "model"
    address, live = f"127.0.0.1:{free_ports(1)[0]}", ["--brokers", "127.0.0.1:1", "--topic", "t"]
    arguments, place = {
        "run": (["run", *live], (run, "warm_up")),
        "run FILE": (["run", events], (Pipeline, "step")),
        "serve": (["serve", *live], (serve, "warm_up")),
        "serve FILE": (["serve", model], (Pipeline, "score")),
    }[request.param]
    if model in arguments:
        assert cli("run", events, "--save", model, "--listen", "127.0.0.1:0").status == 0
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)

    def start(act):
        monkeypatch.setattr(*place, lambda *_, **__: act(f"http://{address}"))
        return cli(*arguments, "--listen", address)

    return start


def test_a_long_compilation_is_alive_and_sigterm_ends_it(start, monkeypatch):
    clock, statuses, first, second = QuickClock(), [], njit(lambda: 1), njit(lambda: 2)
    monkeypatch.setattr(run, "Clock", lambda: clock)

    def compile_slowly(url):
        clock.sleep(STUCK_AFTER_S)
        first()
        with urllib.request.urlopen(f"{url}/livez") as response:
            statuses.append(response.status)
        signal.raise_signal(signal.SIGTERM)
        second()
        pytest.fail("it went on compiling")

    assert (start(compile_slowly).status, statuses) == (0, [200])
    assert not second.signatures


def test_a_stop_waits_for_the_compiler_once_there_is_a_model_to_save(monkeypatch, tmp_path):
    events, model = write_events(tmp_path / "events", stream(5)), tmp_path / "model"
    count = run.Monitor.count

    def stop_and_compile(*arguments):
        signal.raise_signal(signal.SIGTERM)
        njit(lambda: 1)()
        count(*arguments)

    monkeypatch.setattr(run.Monitor, "count", stop_and_compile)
    assert cli("run", events, "--save", model, "--listen", "127.0.0.1:0").status == 0
    assert model.exists()


def test_warming_up_logs_nothing_of_its_made_up_events(caplog):
    caplog.set_level("INFO", "stream_logreg")
    warm_up.__wrapped__()
    assert not caplog.messages

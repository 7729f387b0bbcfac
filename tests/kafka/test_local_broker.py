"""`python -m deploy.broker`, with a cache of its own so that a developer's broker is left alone."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from deploy.broker import DEFAULT_VERSION, OLDEST_VERSION
from deploy.broker.jars import classpath
from stream_logreg.errors import UnavailableError
from tests.kafka.support import connect_to


@pytest.fixture
def version():
    return DEFAULT_VERSION


@pytest.fixture
def command(kafka_tools, tmp_path, version):
    jars = Path(classpath(version)).parent
    (tmp_path / "stream_logreg").mkdir()
    (tmp_path / "stream_logreg" / jars.name).symlink_to(jars)

    def run(action, port, *more, **variables):
        return subprocess.run(
            [sys.executable, "-S", "-m", "deploy.broker", action, "--port", str(port), *more],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)} | variables,
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.mark.exhaustive
@pytest.mark.parametrize("version", [DEFAULT_VERSION, OLDEST_VERSION])
def test_start_and_stop(command, taken, tmp_path, version):
    flags = [] if version == DEFAULT_VERSION else ["--version", version]
    port = taken.getsockname()[1]
    taken.close()
    try:
        assert command("start", port, *flags).stdout == f"Kafka is ready on 127.0.0.1:{port}\n"
        assert "already running" in command("start", port, *flags).stdout
        assert "another release" in command("start", port, "--version", "3.9.1").stderr
        with closing(connect_to(f"127.0.0.1:{port}", "kafka-python")) as cluster:
            assert cluster.broker_count() == 1
    finally:
        assert "stopped" in command("stop", port).stdout
    assert not list(tmp_path.glob("*/broker-*"))
    with pytest.raises(UnavailableError):
        connect_to(f"127.0.0.1:{port}", "kafka-python")


def test_a_taken_port_is_named(command, taken):
    port = taken.getsockname()[1]
    done = command("start", port)
    assert (done.returncode, done.stderr) == (
        1,
        f"error: 127.0.0.1:{port} is taken by another program\n",
    )


def test_a_port_out_of_range_is_named(command):
    done = command("start", 99999)
    assert (done.returncode, "from 1 to 65535" in done.stderr) == (2, True)


def test_a_version_that_is_no_release_is_named(command, taken):
    port = taken.getsockname()[1]
    taken.close()
    done = command("start", port, "--version", "3.6")
    assert (done.returncode, "'3.6' is not a release of Kafka" in done.stderr) == (1, True)


def test_missing_tools_are_named(command, taken, tmp_path):
    port = taken.getsockname()[1]
    taken.close()
    done = command("start", port, PATH="", XDG_CACHE_HOME=str(tmp_path / "new"))
    assert (done.returncode, done.stderr) == (
        1,
        "error: the local Kafka broker needs Java 17+ and Maven\n",
    )


def test_stop_spares_a_process_that_has_inherited_the_recorded_id(command, tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        (directory := tmp_path / "stream_logreg" / "broker-1").mkdir()
        (directory / "pid").write_text(str(bystander.pid))
        assert "No local Kafka" in command("stop", 1).stdout
        bystander.communicate(b"\n")
    assert bystander.returncode == 0

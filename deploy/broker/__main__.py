"""`python -m deploy.broker start|stop`: one node that outlives the command, for trying things."""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from deploy.broker.cluster import LocalKafka
from deploy.broker.jars import DEFAULT_VERSION, BrokerError, cache_directory
from deploy.broker.probe import HOST


def start(directory: Path, port: int, version: str) -> str:
    if pid := _running_pid(directory):
        if os.fsencode(f"kafka-{version}-") not in _command_of(pid):
            raise BrokerError(f"another release of Kafka is running on {HOST}:{port}; stop it")
        return f"Kafka is already running on {HOST}:{port}"
    shutil.rmtree(directory, ignore_errors=True)
    kafka = LocalKafka(directory, version=version, port=port, detached=True)
    try:
        kafka.start()
    except BrokerError:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    (directory / "pid").write_text(str(kafka.pid()))
    return f"Kafka is ready on {kafka.bootstrap}"


def stop(directory: Path, port: int) -> str:
    if pid := _running_pid(directory):
        # There is no point in an orderly shutdown, since the data goes too.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        while _running_pid(directory):
            time.sleep(0.05)
    shutil.rmtree(directory, ignore_errors=True)
    return "Kafka is stopped, and its data removed" if pid else f"No local Kafka on {HOST}:{port}"


def _running_pid(directory: Path) -> int | None:
    """The recorded process, unless it has ended or its number now belongs to another."""
    try:
        pid = int((directory / "pid").read_text())
    except (FileNotFoundError, ValueError):
        return None
    return pid if os.fsencode(directory) in _command_of(pid) else None


def _command_of(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b"" if Path("/proc/self").exists() else _ps(pid)


def _ps(pid: int) -> bytes:
    return subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deploy.broker", description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--version", default=DEFAULT_VERSION, help="the release of Kafka to start")
    arguments = parser.parse_args()
    if not 0 < arguments.port < 65536:
        parser.error("--port takes a number from 1 to 65535")
    directory = (cache_directory() / f"broker-{arguments.port}").resolve()
    try:
        if arguments.action == "start":
            print(start(directory, arguments.port, arguments.version))
        else:
            print(stop(directory, arguments.port))
    except BrokerError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

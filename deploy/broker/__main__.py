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
from deploy.broker.jars import BrokerError, cache_directory
from deploy.broker.probe import HOST


def start(directory: Path, port: int) -> str:
    if _running_pid(directory):
        return f"Kafka is already running on {HOST}:{port}"
    shutil.rmtree(directory, ignore_errors=True)
    kafka = LocalKafka(directory, port=port, detached=True)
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
    try:
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        command = b"" if Path("/proc/self").exists() else _ps(pid)
    return pid if os.fsencode(directory) in command else None


def _ps(pid: int) -> bytes:
    return subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True).stdout


def main() -> None:
    actions = {"start": start, "stop": stop}
    parser = argparse.ArgumentParser(prog="python -m deploy.broker", description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("--port", type=int, default=9092)
    arguments = parser.parse_args()
    directory = (cache_directory() / f"broker-{arguments.port}").resolve()
    try:
        print(actions[arguments.action](directory, arguments.port))
    except BrokerError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

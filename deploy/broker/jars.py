"""Kafka's jars: fetched by Maven once for each release and each pom.xml, into the user's cache.

A directory of jars gets its final name only when it is complete.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
OLDEST_JAVA = 17
DEFAULT_VERSION = "4.4.0"
OLDEST_VERSION = "3.6.2"  # of those that are tested


class BrokerError(Exception):
    """The local broker could not be fetched, started or stopped."""


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stream_logreg"


def missing_tools(version: str = DEFAULT_VERSION) -> list[str]:
    """What must be installed before a broker can start. Maven is needed only for the first."""
    missing = []
    if _java_version() < OLDEST_JAVA:
        missing.append(f"Java {OLDEST_JAVA}+")
    if not _jar_directory(version).is_dir() and not shutil.which("mvn"):
        missing.append("Maven")
    return missing


def classpath(version: str = DEFAULT_VERSION, pom: Path = POM) -> str:
    """By default, the broker's class path. The first call for a release downloads about 45 MB."""
    if missing := missing_tools(version):
        raise BrokerError(f"the local Kafka broker needs {' and '.join(missing)}")
    jars = _jar_directory(version, pom)
    if not jars.is_dir():
        jars.parent.mkdir(parents=True, exist_ok=True)
        # Two Mavens at once can damage the repository that they share.
        with (jars.parent / "fetch.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not jars.is_dir():
                _fetch(jars, version, pom)
    return str(jars / "*")


def _jar_directory(version: str, pom: Path = POM) -> Path:
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise BrokerError(f"{version!r} is not a release of Kafka, such as {OLDEST_VERSION}")
    digest = hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
    return cache_directory() / f"kafka-{version}-{digest}"


def _fetch(jars: Path, version: str, pom: Path) -> None:
    print(f"Fetching Apache Kafka {version} with Maven. This happens once.", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
        shutil.copy(pom, scratch)
        options = ["--batch-mode", "--quiet", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        maven = subprocess.run(
            ["mvn", *options, f"-Dkafka.version={version}", "dependency:copy-dependencies"],
            cwd=scratch,
            capture_output=True,
            text=True,
        )
        if maven.returncode:
            raise BrokerError(f"Maven could not fetch Kafka:\n{maven.stdout}{maven.stderr}")
        Path(scratch, "jars").rename(jars)


@cache
def _java_version() -> int:
    """The major version, or 0 if there is no Java."""
    try:
        banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    except OSError:
        return 0
    found = re.search(r'version "(\d+)', banner)
    return int(found[1]) if found else 0

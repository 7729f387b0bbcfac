"""Postgres, and Kafka Connect with Debezium, as child processes on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from deploy.broker import cluster
from deploy.broker.jars import classpath
from tests.harness import running, wait_for

POM = Path(__file__).with_name("pom.xml")
JSON = "org.apache.kafka.connect.json.JsonConverter"


class Postgres:
    def __init__(self, port):
        self.port = port

    def ask(self, sql):
        command = ["psql", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", "-qtA"]
        return subprocess.run(
            [*command, "-v", "ON_ERROR_STOP=1"], input=sql, capture_output=True, text=True
        )

    def run(self, sql):
        done = self.ask(sql)
        assert done.returncode == 0, done.stderr
        return done.stdout


@contextmanager
def postgres():
    assert shutil.which("initdb"), "this needs Postgres' initdb, postgres and psql on PATH"
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as name:
        folder, [port] = Path(name), cluster.free_ports(1)
        if user:
            shutil.chown(folder, **user)
        data, options = folder / "data", {"cwd": folder, **user}
        init = ["initdb", "-D", data, "-U", "postgres", "-A", "trust", "--no-sync"]
        subprocess.run(init, check=True, capture_output=True, **options)
        command = ["postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""]
        with running([*command, "-c", "wal_level=logical"], folder / "log", **options):
            wait_for(lambda: Postgres(port).ask("select 1").returncode == 0, "Postgres")
            yield Postgres(port)


@contextmanager
def connect(folder, kafka, database, connectors):
    """`connectors` has each one's own settings, by the prefix of its topics. Whatever need not be
    set has its default."""
    worker = {
        "bootstrap.servers": kafka.bootstrap,
        "key.converter": JSON,
        "value.converter": JSON,
        "offset.storage.file.filename": folder / "offsets",
        "listeners": f"http://127.0.0.1:{cluster.free_ports(1)[0]}",
    }
    files = {"worker": worker}
    for name, own in connectors.items():
        files[name] = own | {
            "name": name,
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": "127.0.0.1",
            "database.port": database.port,
            "database.user": "postgres",
            "database.dbname": "postgres",
            "topic.prefix": name,
            "slot.name": name,
            "publication.name": name,
        }
    for name, values in files.items():
        (folder / name).write_text("".join(f"{key}={value}\n" for key, value in values.items()))
    logging = f"-Dlog4j2.configurationFile={Path(cluster.__file__).with_name('log4j2.properties')}"
    java = ["java", *cluster.FRUGAL_JVM, logging, "-cp", classpath(pom=POM)]
    main = "org.apache.kafka.connect.cli.ConnectStandalone"
    with running([*java, main, *files], folder / "connect.log", cwd=folder) as process:
        yield process

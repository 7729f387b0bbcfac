"""A Kafka cluster of child processes. Each node is a broker and a controller, on loopback only."""

import base64
import json
import os
import random
import signal
import socket
import subprocess
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

from deploy.broker.certificates import Certificates
from deploy.broker.jars import DEFAULT_VERSION, BrokerError, classpath
from deploy.broker.probe import HOST, is_ready

Listener = Literal["tls", "mtls", "sasl_tls", "sasl_plaintext"]

PROTOCOLS = {
    "plain": "PLAINTEXT",
    "controller": "PLAINTEXT",
    "tls": "SSL",
    "mtls": "SSL",
    "sasl_tls": "SASL_SSL",
    "sasl_plaintext": "SASL_PLAINTEXT",
}
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")

# The optimizing compiler and a parallel collector would take the cores from what is being tested.
FRUGAL_JVM = ("-Xms128m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")

START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 20

SMALL_AND_QUICK = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "log.index.size.max.bytes": 1 << 20,
    # A killed node loses its partitions after 3 s rather than 9.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}


class LocalKafka:
    """Nodes are numbered from 0. A node that is started again keeps its data and its ports.

    `bootstrap` is a plain listener, whose clients may do anything. `listeners` adds secured ones,
    found by `address()`. Those with SASL know `USER` and `PASSWORD`, by PLAIN and both SCRAMs,
    and take what `token()` makes by OAUTHBEARER.
    With `acls`, a client that logs in or presents a certificate may do only what an ACL allows.
    """

    USER = "learner"
    PASSWORD = "only-for-loopback"

    def __init__(
        self,
        directory: Path | str,
        nodes: int = 1,
        *,
        version: str = DEFAULT_VERSION,
        port: int | None = None,
        properties: Mapping[str, object] | None = None,
        listeners: Collection[Listener] = (),
        acls: bool = False,
        jvm_options: Sequence[str] = FRUGAL_JVM,
        detached: bool = False,
    ) -> None:
        self.directory = Path(directory).resolve()
        self.nodes = range(nodes)
        self.version = version
        self.certificates = Certificates(self.directory / "tls")
        self._properties = properties or {}
        self._listeners = ["plain", "controller", *listeners]
        self._has_tls = any("tls" in name for name in listeners)
        self._acls = acls
        self._jvm_options = jvm_options
        self._detached = detached
        self._cluster_id = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode()[:22]
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        free = iter(free_ports(nodes * len(self._listeners)))
        self._ports = [{name: next(free) for name in self._listeners} for _ in self.nodes]
        if port is not None:
            self._ports[0]["plain"] = port

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            self.kill(node)

    @property
    def bootstrap(self) -> str:
        return self.address("plain")

    def address(self, listener: Listener | Literal["plain"]) -> str:
        return ",".join(f"{HOST}:{ports[listener]}" for ports in self._ports)

    @classmethod
    def token(cls, life_s: float) -> str:
        """An unsigned JWT for `USER`. The brokers end a session when its token expires."""
        parts = {"alg": "none"}, {"sub": cls.USER, "exp": time.time() + life_s}
        encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts)
        return "".join(f"{part.decode().rstrip('=')}." for part in encoded)

    def pid(self, node: int = 0) -> int:
        return self._processes[node].pid

    def start(self, node: int | None = None) -> None:
        """Start one node, or all that are not running, and return when transactions work."""
        starting = [n for n in self._chosen(node) if n not in self._processes]
        try:
            for n in starting:
                self._require_free_ports(n)
            self._format([n for n in starting if not self._path(n, "data").exists()])
            for n in starting:
                self._processes[n] = self._java(n, "kafka.Kafka", self._path(n, "properties"))
            self._await_ready(starting)
        except BaseException:
            for n in starting:
                self.kill(n)
            raise

    def stop(self, node: int | None = None) -> None:
        """Shut down one node or all, in good order."""
        running = [n for n in self._chosen(node) if n in self._processes]
        for n in running:
            self._processes[n].terminate()
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for n in running:
            while self._processes[n].poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            self.kill(n)

    def kill(self, node: int = 0) -> None:
        if process := self._processes.pop(node, None):
            process.kill()
            process.wait()

    def freeze(self, node: int = 0) -> None:
        """Leave the node's connections open, with nobody answering."""
        self._processes[node].send_signal(signal.SIGSTOP)
        os.waitpid(self.pid(node), os.WUNTRACED)  # its threads do not all stop at once

    def thaw(self, node: int = 0) -> None:
        self._processes[node].send_signal(signal.SIGCONT)
        self._await_ready([node])

    def _chosen(self, node: int | None) -> Sequence[int]:
        return self.nodes if node is None else [self.nodes[node]]

    def _path(self, node: int, kind: str) -> Path:
        return self.directory / f"node-{node}.{kind}"

    def _java(self, node: int, *arguments: object) -> subprocess.Popen[bytes]:
        logging = f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties')}"
        # A killed JVM leaves its unpacked codecs and its counters in the temporary directory.
        tidy = [f"-Djava.io.tmpdir={self.directory}", "-XX:-UsePerfData"]
        jars = classpath(self.version)
        command = ["java", *self._jvm_options, *tidy, logging, "-cp", jars, *arguments]
        with self._path(node, "log").open("ab") as log:
            return subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                start_new_session=self._detached,
            )

    def _format(self, nodes: Sequence[int]) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        if self._has_tls and not self.certificates.broker.exists():
            self.certificates.make()
        tool = ["kafka.tools.StorageTool", "format", "--cluster-id", self._cluster_id]
        if any("sasl" in name for name in self._listeners):
            for mechanism in SCRAM:
                tool += ["--add-scram", f"{mechanism}=[name={self.USER},password={self.PASSWORD}]"]
        for node in nodes:
            path = self._path(node, "properties")
            lines = (f"{key}={value}\n" for key, value in self._configuration(node).items())
            path.write_text("".join(lines))
            if self._java(node, *tool, "--config", path).wait():
                raise self._failure(node, "could not format its storage")

    def _configuration(self, node: int) -> dict[str, object]:
        replicas = min(3, len(self.nodes))
        voters = (f"{n}@{HOST}:{self._ports[n]['controller']}" for n in self.nodes)
        urls = ",".join(f"{name}://{HOST}:{port}" for name, port in self._ports[node].items())
        protocols = ",".join(f"{name}:{PROTOCOLS[name]}" for name in self._listeners)
        return {
            "node.id": node,
            "process.roles": "broker,controller",
            "log.dirs": self._path(node, "data"),
            "listeners": urls.upper(),
            "listener.security.protocol.map": protocols.upper(),
            "inter.broker.listener.name": "PLAIN",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": max(1, replicas - 1),
            **SMALL_AND_QUICK,
            **self._security(),
            **self._properties,
        }

    def _security(self) -> dict[str, object]:
        found: dict[str, object] = {}
        if self._has_tls:
            found["ssl.keystore.type"] = found["ssl.truststore.type"] = "PEM"
            found["ssl.keystore.location"] = self.certificates.broker
            found["ssl.truststore.location"] = self.certificates.ca
            found["listener.name.mtls.ssl.client.auth"] = "required"
        modules = "org.apache.kafka.common.security"
        plain = f'{modules}.plain.PlainLoginModule required user_{self.USER}="{self.PASSWORD}";'
        logins = dict.fromkeys(SCRAM, f"{modules}.scram.ScramLoginModule required;")
        logins["PLAIN"] = plain
        logins["OAUTHBEARER"] = f"{modules}.oauthbearer.OAuthBearerLoginModule required;"
        for name in (name for name in self._listeners if "sasl" in name):
            found[f"listener.name.{name}.sasl.enabled.mechanisms"] = ",".join(logins)
            found[f"listener.name.{name}.oauthbearer.connections.max.reauth.ms"] = 3_600_000
            for mechanism, login in logins.items():
                found[f"listener.name.{name}.{mechanism.lower()}.sasl.jaas.config"] = login
        if self._acls:
            authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
            found |= {"authorizer.class.name": authorizer, "super.users": "User:ANONYMOUS"}
        return found

    def _require_free_ports(self, node: int) -> None:
        # Otherwise the probe might find somebody else's broker ready.
        for port in self._ports[node].values():
            if not _is_free(port):
                raise BrokerError(f"{HOST}:{port} is taken by another program")

    def _await_ready(self, nodes: Sequence[int]) -> None:
        if len(self._processes) <= len(self.nodes) // 2:
            return  # with no quorum, nothing can be ready until more nodes start
        running_ports = {self._ports[n]["plain"] for n in self._processes}
        deadline = time.monotonic() + START_TIMEOUT_S
        for node in nodes:
            while not is_ready(self._ports[node]["plain"], running_ports):
                if ended := [n for n in nodes if self._processes[n].poll() is not None]:
                    raise self._failure(ended[0], "ended")
                if time.monotonic() > deadline:
                    raise self._failure(node, f"was not ready in {START_TIMEOUT_S} s")
                time.sleep(0.1)

    def _failure(self, node: int, what: str) -> BrokerError:
        log = self._path(node, "log").read_text(errors="replace")
        return BrokerError(f"Kafka node {node} {what}. Its log ends:\n{log[-3000:]}")


def free_ports(count: int) -> list[int]:
    # Below the range of outgoing connections, any of which could take a stopped node's port.
    candidates = random.SystemRandom().sample(range(20_000, 32_000), count + 100)
    return [port for port in candidates if _is_free(port)][:count]


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True

"""A throwaway certificate authority, with a certificate for the brokers and one for a client."""

import shutil
import subprocess
from pathlib import Path

from deploy.broker.jars import BrokerError


class Certificates:
    """PEM files. The brokers' certificate is valid for 127.0.0.1 alone, and not for localhost."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.ca = directory / "ca.crt"
        self.broker = directory / "broker.pem"  # key and certificate in one, as Kafka wants them
        self.client_cert = directory / "client.crt"  # the principal User:CN=client
        self.client_key = directory / "client.key"

    def make(self) -> None:
        if not shutil.which("openssl"):
            raise BrokerError("a local broker with TLS needs the openssl command")
        self.directory.mkdir(parents=True, exist_ok=True)
        # An empty configuration, so that the system's adds no extensions of its own.
        (self.directory / "openssl.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")
        # Like many a private authority it has no keyUsage, which a strict check would refuse.
        self._issue("ca", "basicConstraints=critical,CA:TRUE")
        self._issue("broker", "subjectAltName=IP:127.0.0.1", "authorityKeyIdentifier=keyid")
        self._issue("client", "extendedKeyUsage=clientAuth", "authorityKeyIdentifier=keyid")
        parts = [self.directory / name for name in ("broker.key", "broker.crt")]
        self.broker.write_text("".join(part.read_text() for part in parts))

    def _issue(self, name: str, *extensions: str) -> None:
        lines = ["subjectKeyIdentifier=hash", *extensions]
        (self.directory / f"{name}.ext").write_text("\n".join(lines))
        signer = "-signkey ca.key" if name == "ca" else "-CA ca.crt -CAkey ca.key -CAcreateserial"
        self._openssl(
            f"req -new -config openssl.cnf -newkey rsa:2048 -nodes -subj /CN={name}"
            f" -keyout {name}.key -out {name}.csr"
        )
        self._openssl(
            f"x509 -req -sha256 -days 30 {signer} -extfile {name}.ext"
            f" -in {name}.csr -out {name}.crt"
        )

    def _openssl(self, arguments: str) -> None:
        command = ["openssl", *arguments.split()]
        done = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        if done.returncode:
            raise BrokerError(f"openssl failed:\n{done.stderr}")

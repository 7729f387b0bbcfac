"""How to reach the brokers, said once for both clients. No secret is ever part of a repr."""

import re
from typing import Annotated, Literal

from msgspec import structs

from stream_logreg.config.base import File, Settings, flag, variable
from stream_logreg.config.urls import is_url
from stream_logreg.errors import SettingError
from stream_logreg.printable import shell_word

SECRETS = ("sasl_password", "tls_key_password")

ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)


class ConnectionSettings(Settings, frozen=True):
    """Connecting to Kafka"""

    brokers: Annotated[str | None, "Brokers to start from, as in host:9092,other:9092"] = None
    client: Annotated[
        Literal["kafka-python", "librdkafka"],
        "The Kafka client; librdkafka comes as an extra",
    ] = "kafka-python"
    tls: Annotated[bool, "Use TLS; implied by --tls-ca, --tls-cert and --sasl"] = False
    tls_ca: Annotated[File, "PEM file of the authorities to trust, if not the system's"] = None
    tls_cert: Annotated[File, "PEM file of the client's certificate, for mutual TLS"] = None
    tls_key: Annotated[File, "PEM file of the client's key, if not in --tls-cert"] = None
    tls_key_password: Annotated[str | None, "The password of that key"] = None
    tls_key_password_file: Annotated[str | None, "A file that holds the password of that key"] = (
        None
    )
    tls_verify_host: Annotated[bool, "Require a broker's certificate to name its host"] = True
    sasl: Annotated[
        Literal["none", "plain", "scram-sha-256", "scram-sha-512", "oauthbearer"],
        "Log in with this mechanism",
    ] = "none"
    sasl_username: Annotated[str | None, "The user to log in as, or OAuth's client id"] = None
    sasl_password: Annotated[str | None, "The user's password"] = None
    sasl_password_file: Annotated[str | None, "A file that holds the user's password"] = None
    sasl_without_tls: Annotated[bool, "Log in over a connection that others can read"] = False
    sasl_token_file: Annotated[str | None, "For oauthbearer: a file that holds a current token"] = (
        None
    )
    sasl_token_url: Annotated[
        str | None, "For oauthbearer: where the user and password get tokens"
    ] = None
    sasl_token_ca: Annotated[File, "PEM file of that URL's authorities, if not the system's"] = None
    sasl_scope: Annotated[str | None, "The scope to ask that URL for"] = None
    sasl_audience: Annotated[str | None, "The audience to ask that URL for"] = None
    sasl_header_urlencode: Annotated[bool, "URL-encode the user and password for that URL"] = True
    sasl_extension: Annotated[tuple[str, ...], "KEY=VALUE, sent to the broker with a token"] = ()
    client_property: Annotated[tuple[str, ...], "KEY=VALUE, passed to the Kafka client"] = ()

    def __post_init__(self) -> None:
        self.addresses()
        for name in SECRETS:
            if getattr(self, name) and getattr(self, f"{name}_file"):
                raise SettingError(f"give {variable(name)} or {flag(name)}-file, not both")
        if not all(re.match(r"[\w.-]+=", pair) for pair in self.client_property):
            raise SettingError("--client-property takes KEY=VALUE, as in client.rack=eu-west-1a")
        if not self.tls_cert and (
            self.tls_key or self.tls_key_password or self.tls_key_password_file
        ):
            raise SettingError("a client's key needs its certificate: give --tls-cert")
        self._check_tokens()
        self._check_login()

    def _check_tokens(self) -> None:
        if self.sasl != "oauthbearer":
            if self.sasl_token_file or self.sasl_token_url or self.sasl_extension:
                raise SettingError("a login with a token needs --sasl oauthbearer")
        elif bool(self.sasl_token_file) == bool(self.sasl_token_url):
            raise SettingError(
                "--sasl oauthbearer needs --sasl-token-file or else --sasl-token-url"
            )
        if not self.sasl_token_url:
            if self.sasl_scope or self.sasl_audience or self.sasl_token_ca:
                raise SettingError(
                    "--sasl-scope, --sasl-audience and --sasl-token-ca need --sasl-token-url"
                )
        elif not is_url(self.sasl_token_url, ("https", *["http"] * self.sasl_without_tls), "@"):
            # Not quoted, because people paste URLs that hold passwords.
            raise SettingError(
                "--sasl-token-url takes one https URL with no login in it; http needs"
                " --sasl-without-tls"
            )
        if not all(re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", p) for p in self.sasl_extension):
            raise SettingError("--sasl-extension takes KEY=VALUE, as in logicalCluster=lkc-123")

    def _check_login(self) -> None:
        has_password = self.sasl_password or self.sasl_password_file
        if self.sasl == "none":
            if self.sasl_username or has_password or self.sasl_without_tls:
                raise SettingError("a login needs --sasl, as in --sasl scram-sha-512")
        elif self.sasl_token_file:
            pass  # the token says who the user is
        elif not self.sasl_username:
            raise SettingError("--sasl needs --sasl-username")
        elif not has_password:
            raise SettingError(f"--sasl needs --sasl-password-file or {variable('sasl_password')}")
        if self.sasl_without_tls and self.uses_tls:
            raise SettingError("--sasl-without-tls contradicts --tls, --tls-ca and --tls-cert")

    @property
    def uses_tls(self) -> bool:
        protects_login = self.sasl != "none" and not self.sasl_without_tls
        return bool(self.tls or self.tls_ca or self.tls_cert or protects_login)

    @property
    def security_protocol(self) -> str:
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        return transport if self.sasl == "none" else f"SASL_{transport}"

    def as_flags(self) -> str:
        """For a command that is printed to be pasted. It leaves out what may hold a secret.

        >>> ConnectionSettings(brokers="a", tls_ca="my ca", client_property=("k=v",)).as_flags()
        "--brokers a --tls-ca 'my ca'"
        """
        words = []
        for field in structs.fields(self):
            name, value = field.name, getattr(self, field.name)
            if value == field.default or name in (*SECRETS, "client_property", "sasl_extension"):
                continue
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            elif name != "sasl_token_url" or "?" not in value:
                words.append(flag(name) + " ="[value.startswith("-")] + shell_word(value))
        return " ".join(words)

    def addresses(self) -> list[str]:
        """The brokers, each once and with its port.

        >>> ConnectionSettings(brokers="a, [::1]:19092,a:9092").addresses()
        ['a:9092', '[::1]:19092']
        """
        found = []
        for address in self.brokers.split(",") if self.brokers else ():
            parts = ADDRESS.fullmatch(address.strip())
            if not parts or not 0 < int(parts[2] or 9092) < 65536:
                # Not quoted, because people paste URLs that hold passwords.
                raise SettingError("--brokers takes HOST:PORT, or several with commas between")
            found.append(f"{parts[1]}:{parts[2] or 9092}")
        return list(dict.fromkeys(found))

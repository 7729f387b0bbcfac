"""Passwords and certificates, read afresh for each connection so that they can be rotated."""

import ssl
from pathlib import Path

from stream_logreg.config.base import Settings, flag
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.errors import SettingError


def secret(settings: Settings, name: str) -> str | None:
    """The setting itself, or the contents of its file without the final line break."""
    path: str | None = getattr(settings, f"{name}_file")
    return read_secret(path, f"{flag(name)}-file") if path else getattr(settings, name) or None


def read_secret(path: str, given_as: str) -> str:
    # The path is not quoted, since a password is easily typed in its place.
    try:
        text = Path(path).read_text(encoding="utf-8").rstrip("\r\n")
    except OSError as error:
        raise SettingError(f"cannot read {given_as}: {error.strerror}") from None
    except UnicodeError:
        raise SettingError(f"{given_as} is not UTF-8 text") from None
    if not text:
        raise SettingError(f"{given_as} is empty")
    return text


def trusting(ca: str | None, given_as: str) -> ssl.SSLContext:
    """The context of all our TLS. It trusts the file's authorities, or else the system's."""
    # Not `create_default_context`, which from Python 3.13 is stricter than librdkafka.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if ca:
            context.load_verify_locations(ca)
        else:
            context.load_default_certs()
    except OSError as error:
        raise SettingError(f"cannot load {given_as} {ca}: {error.strerror}") from None
    return context


def tls_context(settings: ConnectionSettings) -> ssl.SSLContext:
    context = trusting(settings.tls_ca, "--tls-ca")
    context.check_hostname = settings.tls_verify_host
    if settings.tls_cert:
        # Given no password at all, OpenSSL would ask the terminal for one.
        password = secret(settings, "tls_key_password") or ""
        try:
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password)
        except OSError as error:
            raise SettingError(
                f"cannot load --tls-cert {settings.tls_cert} and its key: {error.strerror}."
                " Both must be PEM, and an encrypted key needs its password"
            ) from None
    return context

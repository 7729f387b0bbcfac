"""Asking Schema Registry for schemas, and telling its "no" from its silence.

Only the registry's own answer that a schema does not exist can reject an event. Anything else that
is not a schema is an outage, or a fault for a person to mend.
"""

import base64
import http.client
import logging
import ssl
import threading
import urllib.error
import urllib.request
from concurrent.futures import Future
from typing import Any, TypeVar
from urllib.parse import quote
from uuid import UUID

import msgspec

from stream_logreg.config.sources import RegistrySettings
from stream_logreg.errors import FatalError, SettingError, UnavailableError
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.kafka.credentials import secret

log = logging.getLogger(__name__)

DEADLINE_S = 5.0
_MAX_ANSWER_BYTES = 16 * 2**20
# No such subject, version or schema. A proxy's 404 has none of these codes.
_UNKNOWN = (40401, 40402, 40403)

Answer = TypeVar("Answer")


class Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None  # left out for Avro
    references: list[Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class UnknownSchemaError(BadEventError):
    """The registry's own "no", which a replica that lags may take back."""


class _NoSuchPathError(UnavailableError):
    """A 404 that says nothing about schemas."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the password to a host that nobody named."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Client:
    """Each call may raise `BadEventError`, `UnavailableError` or `FatalError`."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._url = (settings.schema_registry or "").rstrip("/")
        try:
            context = ssl.create_default_context(cafile=settings.schema_registry_ca)
        except OSError as error:
            raise SettingError(f"cannot load --schema-registry-ca: {error.strerror}") from None
        https = urllib.request.HTTPSHandler(context=context)
        self._opener = urllib.request.build_opener(https, _NoRedirects)
        if self._login() and not self._url.lower().startswith("https:"):
            log.warning("the registry's password is sent in the clear: its URL is not https")

    def schema(self, schema_id: int | UUID) -> Schema:
        name = f"the schema {schema_id}"
        if isinstance(schema_id, int):
            return self._get(f"schemas/ids/{schema_id}", Schema, name)
        path = f"schemas/guids/{schema_id}"
        try:
            return self._get(path, Schema, name)
        except _NoSuchPathError:
            # An older registry has no GUIDs, and one stray record must not stop the stream for
            # ever. It is believed if it shows that it is up, and then says the same again.
            self._get("schemas/types", list[str], name)
        try:
            return self._get(path, Schema, name)
        except _NoSuchPathError:
            fault = f"the record names {name}, and this registry has no GUIDs"
            raise BadEventError(Reason.MALFORMED, fault) from None

    def referenced(self, reference: Reference) -> Schema:
        subject, version = reference.subject, reference.version
        path = f"subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
        return self._get(path, Schema, f"the referenced version {version} of {subject!r}")

    def _get(self, path: str, form: type[Answer], name: str) -> Answer:
        status, body = self._request(path)
        if status == 200 and (answer := _parse(body, form)) is not None:
            return answer
        if status == 404 and (refusal := _parse(body, _Refusal)) and refusal.error_code in _UNKNOWN:
            raise UnknownSchemaError(Reason.MALFORMED, f"Schema Registry does not know {name}")
        if status in (401, 403):
            raise FatalError(
                f"Schema Registry at {self._url} refused access to {name} (HTTP {status}); check"
                " --schema-registry-username, its password, and what that user may read"
            )
        raise (_NoSuchPathError if status == 404 else UnavailableError)(
            f"Schema Registry at {self._url} gave HTTP {status} in place of {name};"
            " if it is up, check the URL"
        )

    def _request(self, path: str) -> tuple[int, bytes]:
        request = urllib.request.Request(f"{self._url}/{path}", headers=self._login())
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        # A socket's timeout covers neither the look-up of a name nor an answer that trickles.
        outcome: Future[tuple[int, bytes]] = Future()
        threading.Thread(target=self._exchange, args=(request, outcome), daemon=True).start()
        try:
            return outcome.result(DEADLINE_S)
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise FatalError(
                    f"the certificate of {self._url} is not trusted: {cause.verify_message};"
                    " see --schema-registry-ca"
                ) from None
            why = str(cause) or f"no answer in {DEADLINE_S:g} s"
            raise UnavailableError(f"cannot reach Schema Registry at {self._url}: {why}") from None

    def _exchange(
        self, request: urllib.request.Request, outcome: Future[tuple[int, bytes]]
    ) -> None:
        try:
            try:
                response = self._opener.open(request, timeout=DEADLINE_S)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                outcome.set_result((response.status, response.read(_MAX_ANSWER_BYTES)))
        except Exception as error:
            outcome.set_exception(error)

    def _login(self) -> dict[str, str]:
        """Read afresh for each request, so that a password file can be rotated."""
        password = secret(self._settings, "schema_registry_password")
        pair = f"{self._settings.schema_registry_username}:{password}".encode()
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"} if password else {}


def _parse(body: bytes, form: type[Answer]) -> Answer | None:
    try:
        return msgspec.json.decode(body, type=form)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None

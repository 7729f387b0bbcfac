"""Asking Schema Registry for schemas, and telling its "no" from its silence.

Only the registry's own answer that a schema does not exist can reject an event. Anything else that
is not a schema is an outage, or a fault for a person to mend.
"""

import logging
import urllib.request
from typing import TypeVar
from urllib.parse import quote
from uuid import UUID

import msgspec

from stream_logreg.config.sources import RegistrySettings
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.kafka.credentials import secret
from stream_logreg.kafka.web import WebServer, basic_login

log = logging.getLogger(__name__)

DEADLINE_S = 5.0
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


class Client:
    """Each call may raise `BadEventError`, `UnavailableError` or `FatalError`."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._url = (settings.schema_registry or "").rstrip("/")
        title = f"Schema Registry at {self._url}"
        self._server = WebServer(title, settings.schema_registry_ca, "--schema-registry-ca")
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
        return self._server.ask(request, DEADLINE_S)

    def _login(self) -> dict[str, str]:
        """Read afresh for each request, so that a password file can be rotated."""
        password = secret(self._settings, "schema_registry_password")
        user = self._settings.schema_registry_username or ""
        return basic_login(user, password) if password else {}


def _parse(body: bytes, form: type[Answer]) -> Answer | None:
    try:
        return msgspec.json.decode(body, type=form)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None

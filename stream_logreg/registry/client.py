"""Fetching schemas from Schema Registry.

Only the registry's own answer that a schema does not exist can reject an event. Anything else that
is not a schema is an outage, or a fault for a person to mend.
"""

import logging
import re
import urllib.request
from contextlib import suppress
from typing import TypeVar
from urllib.parse import quote, urlencode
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


class Reference(msgspec.Struct):
    subject: str
    version: int
    name: str = ""  # for Protobuf, the path that it is imported by


class Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None  # left out for Avro
    references: list[Reference] | None = None
    subject: str | None = None  # only newer registries say


class _Place(msgspec.Struct):
    context: str
    id: int


class _Refusal(msgspec.Struct):
    error_code: int


class UnknownSchemaError(BadEventError):
    """The registry says that there is no such schema. A replica that lags may learn of it yet."""


class _DeniedError(FatalError):
    """HTTP 401 or 403."""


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

    def schema(self, schema_id: int | UUID, topic: str) -> Schema:
        """Protobuf comes as a FileDescriptorProto in Base64, here and from `referenced`."""
        name = f"the schema {schema_id}"
        if isinstance(schema_id, int):
            return self._by_id(schema_id, topic, name)
        schema = self._by_guid(schema_id, name)
        if any(not each.subject.startswith(":.") for each in schema.references or ()):
            _qualify(schema, self._context_of(schema_id, topic, name))
        return schema

    def _by_id(self, number: int, topic: str, name: str) -> Schema:
        path = f"schemas/ids/{number}"
        # Each context has its own ids, and the subject is what leads the registry to one.
        with suppress(UnknownSchemaError, _DeniedError):
            return self._schema(path, name, subject=f"{topic}-value")
        try:
            return self._schema(path, name)  # subjects need not be named after topics
        except UnknownSchemaError as error:
            hint = "if it is in a context, end --schema-registry in /contexts/.NAME"
            raise UnknownSchemaError(error.reason, f"{error}; {hint}") from None

    def _by_guid(self, guid: UUID, name: str) -> Schema:
        path = f"schemas/guids/{guid}"
        try:
            return self._schema(path, name)
        except _NoSuchPathError:
            # An older registry has no GUIDs, and one stray record must not stop the stream for
            # ever. It is believed if it shows that it is up, and then says the same again.
            self._get("schemas/types", list[str], name)
        try:
            return self._schema(path, name)
        except _NoSuchPathError:
            fault = f"the record names {name}, and this registry has no GUIDs"
            raise BadEventError(Reason.MALFORMED, fault) from None

    def _context_of(self, guid: UUID, topic: str, name: str) -> str:
        """The prefix for its references. A GUID is the same in every context, and they are not."""
        if "/contexts/" in self._url:
            return ""
        places: list[_Place] = []
        with suppress(UnknownSchemaError, _DeniedError, _NoSuchPathError):
            places = self._get(f"schemas/guids/{guid}/ids", list[_Place], name)
        prefixes = {"" if each.context == "." else f":{each.context}:": each.id for each in places}
        if len(prefixes) > 1:
            subject = f"{topic}-value"
            prefixes = {p: n for p, n in prefixes.items() if self._has(p + subject, n)} or prefixes
        if len(prefixes) > 1:
            raise FatalError(
                f"{name} is in several contexts of Schema Registry, whose references may differ;"
                " end --schema-registry in /contexts/.NAME"
            )
        return next(iter(prefixes), "")

    def _has(self, subject: str, number: int) -> bool:
        with suppress(UnknownSchemaError, _DeniedError):
            found = self._schema(f"schemas/ids/{number}", f"the schema {number}", subject=subject)
            return found.subject == subject
        return False

    def referenced(self, reference: Reference) -> Schema:
        subject, version = reference.subject, reference.version
        path = f"subjects/{quote(subject, safe='')}/versions/{version}"
        name = f"the referenced version {version} of {subject!r}"
        return self._schema(path, name, deleted="true")

    def _schema(self, path: str, name: str, **query: str) -> Schema:
        path = f"{path}?{urlencode(query | {'referenceFormat': 'qualified'})}"
        schema = self._get(path, Schema, name)
        if schema.schema_type == "PROTOBUF":
            # Asked for only now, since a registry may refuse this format for other types.
            schema = self._get(f"{path}&format=serialized", Schema, name)
            if not re.fullmatch(r"[A-Za-z0-9+/]*=*", schema.schema):
                raise FatalError(
                    f"Schema Registry at {self._url} gives {name} only as .proto text; Protobuf"
                    " needs a registry that takes format=serialized"
                )
        if context := re.match(r":\.[^:]*:", schema.subject or ""):
            _qualify(schema, context[0])
        return schema

    def _get(self, path: str, form: type[Answer], name: str) -> Answer:
        status, body = self._request(path)
        if status == 200 and (answer := _parse(body, form)) is not None:
            return answer
        if status == 404 and (refusal := _parse(body, _Refusal)) and refusal.error_code in _UNKNOWN:
            raise UnknownSchemaError(Reason.MALFORMED, f"Schema Registry does not know {name}")
        if status in (401, 403):
            raise _DeniedError(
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


def _qualify(schema: Schema, prefix: str) -> None:
    """A reference that names no context is in that of the schema which holds it."""
    for reference in schema.references or ():
        if not reference.subject.startswith(":."):
            reference.subject = prefix + reference.subject


def _parse(body: bytes, form: type[Answer]) -> Answer | None:
    try:
        return msgspec.json.decode(body, type=form)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None

"""How to read a file, and how to reach Schema Registry.

None of this is stored with a model: it decides how bytes become events, not what is learned.
"""

from typing import Annotated, Literal

from msgspec import Meta, structs

from stream_logreg.config.base import File, Settings, variable
from stream_logreg.config.urls import is_url
from stream_logreg.errors import SettingError


class FileSettings(Settings, frozen=True):
    """Reading files"""

    encoding: Annotated[str, "Of a text file, such as cp1252 or utf-16"] = "utf-8"
    separator: Annotated[str | None, "The character between cells, or tab [default: detected]"] = (
        None
    )
    header_line: Annotated[
        Annotated[int, Meta(ge=1)] | None, "The line that names the columns [default: detected]"
    ] = None
    quotes: Annotated[bool, 'A cell that starts with " runs to the next "'] = True
    decimal: Annotated[
        Literal["auto", "point", "comma"],
        "The decimal mark, for numbers such as 1,234 that can be read both ways",
    ] = "auto"

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise SettingError(
                f"--encoding {self.encoding}: no text encoding has that name"
            ) from None
        if self.separator in ("tab", r"\t"):
            structs.force_setattr(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SettingError("--separator takes one character, as in --separator ';', or tab")


class RegistrySettings(Settings, frozen=True):
    """Schema Registry"""

    schema_registry: Annotated[
        str | None, "The registry's URL, for events in Avro, Protobuf or JSON Schema"
    ] = None
    schema_registry_username: Annotated[str | None, "The user, or API key, to log in as"] = None
    schema_registry_password: Annotated[str | None, "The user's password"] = None
    schema_registry_password_file: Annotated[
        str | None, "A file that holds the user's password"
    ] = None
    schema_registry_ca: Annotated[
        File, "PEM file of the authorities to trust, if not the system's"
    ] = None

    def __post_init__(self) -> None:
        password = variable("schema_registry_password")
        passwords = bool(self.schema_registry_password) + bool(self.schema_registry_password_file)
        if passwords > 1:
            raise SettingError(f"give {password} or --schema-registry-password-file, not both")
        # The URL is never quoted, because people paste ones that hold passwords.
        if passwords != bool(self.schema_registry_username) or "@" in (self.schema_registry or ""):
            raise SettingError(
                "a login to the registry takes --schema-registry-username, with"
                f" --schema-registry-password-file or {password}; neither goes in the URL"
            )
        if self.schema_registry is not None and not is_url(
            self.schema_registry, ("http", "https"), ",?#"
        ):
            raise SettingError("--schema-registry takes one URL, as in https://registry:8081")

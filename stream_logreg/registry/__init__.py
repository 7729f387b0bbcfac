"""Values in Avro, Protobuf or JSON Schema, framed for Schema Registry, decoded into JSON."""

from stream_logreg.config.sources import RegistrySettings
from stream_logreg.errors import SettingError
from stream_logreg.extras import install_command
from stream_logreg.kafka.stream import Decode


def registry_decoder(settings: RegistrySettings) -> Decode | None:
    """Make one for the life of the process: its schemas then outlast an outage."""
    if settings.schema_registry is None:
        return None
    try:
        from stream_logreg.registry.decoder import Decoder
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("fastavro", "google"):
            raise
        raise SettingError(
            f"--schema-registry needs an extra: `{install_command('schema-registry')}`"
        ) from None
    return Decoder(settings).decode

"""Making, cutting off and closing a kafka-python client, and reading its errors."""

import logging
import re
from threading import Event
from typing import Any

from kafka.errors import KafkaConfigurationError, KafkaError, RetriableError, UnknownBrokerIdError

from stream_logreg.errors import SettingError
from stream_logreg.kafka.failures import ClientError, from_python
from stream_logreg.kafka.handle import CLOSE_S, Handle
from stream_logreg.kafka.kafka_python.network import Listeners, Network
from stream_logreg.kafka.properties import Properties

# The library logs each retry as an error, and its settings, password included, at debug level.
logging.getLogger("kafka").setLevel(logging.CRITICAL)

# States of the cluster that the library reports with Python's own exceptions.
PASSING = re.compile("Failed to find active controller|Unrecognized partition")


class KafkaPythonHandle(Handle):
    def __init__(self) -> None:
        super().__init__()
        self._network: Network | None = None

    def open(self, kind: Any, config: Properties, news: Event | None = None) -> None:
        """Make the client, which connects at once. Runs on the handle's thread. A consumer's
        `news` is set whenever it has a response to look at."""

        def network(**options: Any) -> Network:
            self._network = Network(Listeners(self._on_broken, self.on_delay, news), **options)
            return self._network

        try:
            self.client = kind(kafka_client=network, **config)
        except (KafkaConfigurationError, ValueError) as error:
            raise SettingError(f"kafka-python refused a --client-property: {error}") from None

    def _on_broken(self, error: Exception) -> None:
        self.note(self._translate(error))
        if self._refusal:
            self._interrupt()

    def _translate(self, error: Exception) -> ClientError:
        # A producer that has failed wraps the first error in each later one.
        while causes := [cause for cause in error.args if isinstance(cause, KafkaError)]:
            error = causes[0]
        if not isinstance(error, KafkaError):
            return ClientError(str(error)) if PASSING.match(str(error)) else from_python(error)
        text = str(error).replace("111 ECONNREFUSED", "connection refused")
        transient = isinstance(error, RetriableError | UnknownBrokerIdError)
        # An error that the library did not expect survives only as text.
        code = re.search(r"\[Error (\d+)\]", text)
        return ClientError(text, int(code[1]) if code else None, transient=transient)

    def _interrupt(self) -> None:
        if self._network:
            self._network.cut()

    def _release(self) -> None:
        if self.client:
            self.client.close()
            # A producer's own thread does the closing.
            assert self._network
            self._network.closed.wait(CLOSE_S)
        elif self._network:
            self._network.close()  # a client that fails to connect leaves its thread running

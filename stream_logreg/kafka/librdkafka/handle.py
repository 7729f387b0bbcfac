"""Making and closing a librdkafka client, and reading its errors.

A client is destroyed when the last reference to it goes, which can block. So nothing but
`handle.client` may keep one: not even a local variable, which lives on in a traceback.
"""

import re
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from stream_logreg.errors import SettingError
from stream_logreg.kafka.failures import LOGIN_FAILED, UNKNOWN_TOPIC, ClientError, from_python
from stream_logreg.kafka.handle import Handle
from stream_logreg.kafka.properties import Properties

LISTEN_EVERY_S = 0.05

# The admin client marks no error as retriable. These pass when a leader or a broker is back.
TRANSIENT = {
    KafkaError._TRANSPORT,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._WAIT_COORD,
    KafkaError._DESTROY_BROKER,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_CONTROLLER,
    KafkaError.OFFSET_NOT_AVAILABLE,
}

# One code stands for every failed login, even one that a restarting broker cut short.
LOGIN_ERRORS = {
    r"Unsupported SASL mechanism": 33,
    r"not valid in current SASL state": 34,
    r"Authentication failed|[Ii]nvalid (credentials|username)": LOGIN_FAILED,
    r"invalid_(token|request)|insufficient_scope": LOGIN_FAILED,
}


class LibrdkafkaHandle(Handle):
    def __init__(self) -> None:
        super().__init__()
        self.all_brokers_down = False

    def open(self, kind: Any, config: Properties) -> None:
        """Make the client, which connects in the background."""
        callbacks = {"error_cb": self._on_error, "throttle_cb": self._on_throttle}
        try:
            self.client = kind(config | callbacks)
        except KafkaException as error:
            raise SettingError(f"librdkafka refused a setting: {error.args[0].str()}") from None

    def serve_errors(self) -> None:
        """Hear of broken connections, and give up if the brokers have refused us."""
        self.client.poll(0)
        if self._refusal:
            raise self._refusal
        if self._closing.is_set():
            raise ClientError("the connection is closed")

    def _on_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self.all_brokers_down = True
        else:
            self.note(translate(error))

    def _on_throttle(self, event: Any) -> None:
        self.on_delay(event.throttle_time)

    def _translate(self, error: Exception) -> ClientError:
        if isinstance(error, KafkaException) and isinstance(error.args[0], KafkaError):
            return translate(error.args[0])
        return from_python(error)

    def _interrupt(self) -> None:
        pass  # every call has a timeout of its own

    def _release(self) -> None:
        try:
            if isinstance(self.client, Consumer):
                self.client.close()
            elif isinstance(self.client, Producer):
                # Not `close`, which would wait for the brokers to take what is queued.
                self.client.purge(blocking=False)
                self.client.poll(0)
        finally:
            self.client = None


def translate(error: KafkaError) -> ClientError:
    code: int | None = error.code()
    text = error.str()
    if code == KafkaError._AUTHENTICATION:
        code = next((n for words, n in LOGIN_ERRORS.items() if re.search(words, text)), None)
    elif code in (KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION):
        code = UNKNOWN_TOPIC
    return ClientError(text, code, transient=code in TRANSIENT or error.retriable())

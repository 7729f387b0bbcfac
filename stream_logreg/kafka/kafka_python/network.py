"""kafka-python's network layer, extended through its `kafka_client=` option.

Left alone, the library keeps the reason for a failed connection to its log, creates the topics it
asks about, and wakes a thread that waits on a transaction only when a request fails for good. So
this layer reports connections that break, and can be cut: then every request fails for good.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from socket import socket
from typing import Any, NamedTuple
from weakref import WeakSet

from kafka.errors import (
    KafkaConnectionError,
    KafkaError,
    NodeNotReadyError,
    SaslAuthenticationFailedError,
)
from kafka.future import Future
from kafka.net import KafkaConnectionManager, KafkaNetClient, NetworkSelector

from stream_logreg.kafka.handle import REQUEST_TIMEOUT_MS
from stream_logreg.kafka.kafka_python import fetches

ATTEMPTS = 3  # at each of the addresses that the user gave
HELD_BACK_S = 0.02  # between tries of a request that meets a quota's delay


class Listeners(NamedTuple):
    on_broken: Callable[[Exception], None]
    on_delay: Callable[[float], None]  # takes each response's throttle time, in seconds
    news: threading.Event | None  # a consumer's


class CutError(KafkaError):  # type: ignore[misc]
    """Not a connection error, since the library would retry one for ever."""

    def __str__(self) -> str:
        return "no broker could be reached"


class Loop(NetworkSelector):  # type: ignore[misc]
    """Closes the sockets that never connected, which the library leaves to the collector."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._sockets: WeakSet[socket] = WeakSet()

    def wait_read(self, fileobj: socket, timeout_at: float | None = None) -> Any:
        self._sockets.add(fileobj)
        return super().wait_read(fileobj, timeout_at)

    def wait_write(self, fileobj: socket, timeout_at: float | None = None) -> Any:
        self._sockets.add(fileobj)
        return super().wait_write(fileobj, timeout_at)

    def close(self) -> None:
        super().close()
        for left in list(self._sockets):
            left.close()


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, loop: Any, listeners: Listeners, **config: Any):
        super().__init__(loop, **config)
        # The client's options of these names never get here.
        self.cluster.config.update(allow_auto_create_topics=False, retry_backoff_ms=20)
        self.is_cut = False
        self._on_broken, self._on_delay, self._news = listeners
        self._loop = loop
        self._watched: WeakSet[Any] = WeakSet()
        self._addresses = [broker.node_id for broker in self.cluster.bootstrap_brokers()]
        self._failures: Counter[Any] = Counter()
        self._failed_logins = 0
        self._resume_s = 0.0  # when the last delay ends

    def get_connection(self, node_id: Any, timeout_ms: float | None = None, **options: Any) -> Any:
        tried_all = all(self._failures[address] >= ATTEMPTS for address in self._addresses)
        if self.is_cut or (tried_all and not self.bootstrapped):
            raise CutError
        # Otherwise one silent address would use up the time that is meant for all.
        connection = super().get_connection(node_id, REQUEST_TIMEOUT_MS, **options)
        if connection not in self._watched:
            self._watched.add(connection)
            connection.close_future.add_errback(self._broken, connection)
        return connection

    def send(self, request: Any, node_id: Any = None, **options: Any) -> Any:
        if self.is_cut:
            return Future().failure(CutError())
        sent = super().send(request, node_id, **options)
        if isinstance(sent.exception, NodeNotReadyError) and time.monotonic() < self._resume_s:
            # The library fails it. A call of two requests would start over, and never end.
            held = Future()
            self._loop.call_later(
                HELD_BACK_S, lambda: self._resend(held, request, node_id, options)
            )
            return held
        return sent.add_callback(self._answered)

    def cut(self) -> None:
        self.is_cut = True
        for connection in list(self._watched):
            connection.close(CutError())

    def _resend(self, held: Any, request: Any, node_id: Any, options: dict[str, Any]) -> None:
        try:
            self.send(request, node_id, **options).chain(held)
        except KafkaError as error:
            held.failure(error)

    def _answered(self, response: Any) -> None:
        if delay_s := (getattr(response, "throttle_time_ms", 0) or 0) / 1000:
            self._resume_s = max(self._resume_s, time.monotonic() + delay_s + HELD_BACK_S)
            self._on_delay(delay_s)
        if self._news:
            fetches.wrap(response)
            self._loop.call_soon(self._news.set)  # after the library's own callbacks

    def _broken(self, connection: Any, error: Exception) -> None:
        if self.is_cut:
            return
        self._failures[connection.node_id] += 1
        # A broker that refuses a login says so and hangs up. If both arrive together, the library
        # sees only the second. A broker that is just shutting down does not do it again and again.
        logging_in = connection.sasl_enabled and connection.broker_version and not self.bootstrapped
        if logging_in and isinstance(error, KafkaConnectionError):
            self._failed_logins += 1
            if self._failed_logins >= ATTEMPTS:
                error = SaslAuthenticationFailedError("it hung up on every attempt to log in")
        self._on_broken(error)


class Network(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, listeners: Listeners, **config: Any) -> None:
        self._loop = Loop(**config)
        self._connections = Connections(self._loop, listeners, **config)
        super().__init__(net=self._loop, manager=self._connections)
        self.closed = threading.Event()

    def cut(self) -> None:
        """May be called from any thread."""
        self._connections.is_cut = True
        self._loop.call_soon_threadsafe(self._connections.cut)

    def await_ready(self, node_id: Any, timeout_ms: float = REQUEST_TIMEOUT_MS) -> bool:
        # If this raises, the producer forgets the request in hand, and its commit never returns.
        try:
            return self._connections.is_cut or bool(super().await_ready(node_id, timeout_ms))
        except (KafkaConnectionError, CutError):
            self.poll(timeout_ms=20)  # the producer asks again at once
            return False

    def is_ready(self, node_id: Any) -> bool:
        return self._connections.is_cut or bool(super().is_ready(node_id))

    def least_loaded_node(self, **options: Any) -> Any:
        return -1 if self._connections.is_cut else super().least_loaded_node(**options)

    def poll(self, timeout_ms: float | None = None, future: Any = None) -> None:
        # The producer polls without waiting for as long as a connection is being made.
        super().poll(1 if timeout_ms is not None and timeout_ms < 1 else timeout_ms, future)

    def close(self, node_id: Any = None) -> None:
        if node_id is not None:
            super().close(node_id)
            return
        # The loop's thread ends first, or it would race with the closing of its sockets.
        self._loop.stop()
        self._connections.cut()
        super().close()
        self.closed.set()

"""/metrics, /livez and /readyz."""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from stream_logreg.errors import FatalError, SettingError


def parse_listen(text: str) -> tuple[str, int]:
    """
    >>> parse_listen("[::1]:9464")
    ('::1', 9464)
    """
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise SettingError(f"--listen {text}: give HOST:PORT, as in 127.0.0.1:9464")
    return host.strip("[]"), int(port)


def cannot_listen(listen: str, error: OSError) -> FatalError:
    return FatalError(f"cannot listen on {listen}: {error.strerror}; choose another with --listen")


def registry_of(collector: Collector) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)
    return registry


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes are not news."""


@contextmanager
def serving(
    listen: str, collector: Collector, probes: dict[str, Callable[[], bool]]
) -> Iterator[str]:
    """Serve in the background, and give the base URL."""
    metrics = make_wsgi_app(registry_of(collector))

    def application(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            body: Iterable[bytes] = metrics(environ, respond)
            return body
        if path not in probes:
            status = "404 Not Found"
        else:
            status = "200 OK" if probes[path]() else "503 Service Unavailable"
        respond(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    host, port = parse_listen(listen)

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = make_server(host, port, application, Server, _QuietHandler)
    except OSError as error:
        raise cannot_listen(listen, error) from None
    threading.Thread(target=server.serve_forever, args=[0.2], name="http", daemon=True).start()
    with server:
        try:
            yield f"http://{listen.rpartition(':')[0]}:{server.server_port}"
        finally:
            server.shutdown()

"""The HTTP server of `run` and `serve`: /metrics, /livez, /readyz, and any routes of their own."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from stream_logreg.errors import FatalError, SettingError
from stream_logreg.metrics.readings import Readings

IDLE_CONNECTION_S = 620.0  # longer than load balancers keep theirs


@contextmanager
def serving(
    listen: str,
    readings: Readings,
    probes: Mapping[str, Callable[[], bool]],
    routes: Sequence[web.RouteDef] = (),
) -> Iterator[str]:
    """Serve on a thread of its own, and give the base URL. `probes` are by path."""
    host, _, port = listen.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise SettingError(f"--listen {listen}: give HOST:PORT, as in 127.0.0.1:9464")

    async def probe(request: web.Request) -> web.Response:
        if not probes[request.path]():
            raise web.HTTPServiceUnavailable
        return web.Response(text="OK\n")

    app = web.Application()
    app.add_routes([*routes, *(web.get(path, probe) for path in probes)])
    app.router.add_get("/metrics", make_aiohttp_handler(readings.registry))
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=5, keepalive_timeout=IDLE_CONNECTION_S
    )
    with closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(runner.setup())
        try:
            loop.run_until_complete(web.TCPSite(runner, host.strip("[]"), int(port)).start())
        except OSError as error:
            fault = f"cannot listen on {listen}: {error.strerror}; choose another with --listen"
            raise FatalError(fault) from None
        thread = threading.Thread(target=loop.run_forever, name="http")
        thread.start()
        try:
            yield f"http://{host}:{runner.addresses[0][1]}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(runner.cleanup())

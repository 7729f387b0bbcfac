"""`serve`: POST /predict, with a model file or with a live model that it follows."""

import asyncio
import functools
import json
import logging
import sys
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing
from http import HTTPStatus
from pathlib import Path

import msgspec
from aiohttp import web
from jiter import from_json

from stream_logreg.clock import Clock
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.config.process import ChoiceSettings, ServeSettings
from stream_logreg.errors import SettingError
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.kafka.connect import connect
from stream_logreg.log.address import Address
from stream_logreg.metrics.readings import Readings
from stream_logreg.service.http import serving
from stream_logreg.service.recorder import Recorder
from stream_logreg.service.recovery import Recovery
from stream_logreg.service.scorer import Lock, Scorer
from stream_logreg.service.warm_up import warm_up
from stream_logreg.store import files

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 2**20
MAX_REQUEST_EVENTS = 10_000
MAX_UPLOADS_BYTES = 64 * 2**20
UPLOAD_S = 10.0
# Requests up to each size have a thread, so none queues behind one that is far larger.
SMALL_REQUEST_BYTES, MEDIUM_REQUEST_BYTES = 4 * 2**10, 64 * 2**10
# A small request gives up the interpreter dozens of times. By default it gets it back after 5 ms.
SWITCH_INTERVAL_S = 0.0005

_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_dump = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_STATUS = {
    Reason.MALFORMED: HTTPStatus.BAD_REQUEST,
    Reason.TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}


def serve(file: str | None, config: Config, stop: threading.Event) -> None:
    """Returns once `stop` is set."""
    options = config.process
    readings = Readings(options.name or Path(file).stem if file else Address.of(config).name)
    recorder = Recorder(readings) if config(ServeSettings).record else None
    if recorder and file:
        raise SettingError("--record needs a live model: give --brokers and --name, and no file")
    scorer, uploads = Scorer(readings, options, config(ChoiceSettings).name, recorder), _Uploads()
    workers = _Workers(scorer)
    sys.setswitchinterval(SWITCH_INTERVAL_S)

    async def predict(request: web.Request) -> web.Response:
        started_s = time.perf_counter()
        response = await _answer(scorer, workers, uploads, request)
        took_s = time.perf_counter() - started_s
        readings.observe("request_duration_seconds", [took_s], str(response.status))
        return response

    probes = {"/livez": lambda: True, "/readyz": lambda: scorer.pipeline is not None}
    routes = [web.post("/predict", predict)]
    with ExitStack() as stack:
        connect_anew = functools.partial(connect, config(ConnectionSettings))
        if recorder:  # it stops last, and so has every event that was answered
            stack.enter_context(recorder.running(connect_anew, Address.of(config)))
        stack.enter_context(closing(workers))
        url = stack.enter_context(serving(options.listen, readings, probes, routes))
        if file:
            scorer.use(files.load(Path(file)).pipeline, round(Path(file).stat().st_mtime * 1000))
        log.info("POST events to %s/predict", url)
        if file:
            stop.wait()
        else:
            warm_up()
            scorer.follow(Recovery(connect_anew, Address.of(config), Clock(), stop, readings))


class _RefusedError(Exception):
    """Its arguments are the status and the cause."""


async def _answer(
    scorer: Scorer, workers: "_Workers", uploads: "_Uploads", request: web.Request
) -> web.Response:
    try:
        if scorer.pipeline is None:
            raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "the model is not loaded yet")
        async with uploads.holding(request) as body:
            return web.Response(body=await workers.predict(body), content_type="application/json")
    except _RefusedError as refusal:
        response = _json(refusal.args[0], {"error": refusal.args[1]})
        response.force_close()
        return response
    except BadEventError as error:
        status = _STATUS.get(error.reason, HTTPStatus.UNPROCESSABLE_ENTITY)
        return _json(status, {"reason": error.reason, "error": str(error)})


class _Workers:
    """Scores bodies, and keeps the server's own thread free for probes and other requests."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._by_size: dict[int, tuple[ThreadPoolExecutor, Lock]] = {
            SMALL_REQUEST_BYTES: (ThreadPoolExecutor(1), scorer.turn),
            MEDIUM_REQUEST_BYTES: (ThreadPoolExecutor(1), scorer.new_state_lock()),
            MAX_REQUEST_BYTES: (ThreadPoolExecutor(1), scorer.new_state_lock()),
        }

    async def predict(self, body: bytes) -> bytes:
        turn = self._scorer.turn
        # Handing a small request over would take nearly as long as scoring it.
        if len(body) <= SMALL_REQUEST_BYTES and turn.acquire(blocking=False):
            try:
                return self._predict(body, turn)
            finally:
                turn.release()
        thread, lock = next(each for size, each in self._by_size.items() if len(body) <= size)
        return await asyncio.wrap_future(thread.submit(self._predict, body, lock))

    def close(self) -> None:
        for thread, _ in self._by_size.values():
            thread.shutdown(cancel_futures=True)

    def _predict(self, body: bytes, state_lock: Lock) -> bytes:
        if not body.lstrip().startswith(b"["):
            return self._scorer.predict([body], state_lock)
        return b"[%b]" % self._scorer.predict(_events_in(body), state_lock)


class _Uploads:
    """Reads bodies in bounded time, and holds all that are not yet answered in bounded memory."""

    def __init__(self) -> None:
        self._held_bytes = 0

    @asynccontextmanager
    async def holding(self, request: web.Request) -> AsyncIterator[bytes]:
        body = await self._read(request)
        self._held_bytes += len(body)
        try:
            yield body
        finally:
            self._held_bytes -= len(body)

    async def _read(self, request: web.Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(UPLOAD_S):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._held_bytes += len(chunk)
                    if len(body) > MAX_REQUEST_BYTES:
                        fault = f"the request is over {MAX_REQUEST_BYTES} bytes"
                        raise BadEventError(Reason.TOO_LARGE, fault)
                    # A small request still gets through while large ones stall.
                    is_small = len(body) <= MEDIUM_REQUEST_BYTES and request.content.is_eof()
                    if self._held_bytes > MAX_UPLOADS_BYTES and not is_small:
                        raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "too many uploads")
        except TimeoutError:
            fault = f"the body did not come within {UPLOAD_S:g} s"
            raise _RefusedError(HTTPStatus.REQUEST_TIMEOUT, fault) from None
        except (web.RequestPayloadError, ConnectionError):
            raise BadEventError(Reason.MALFORMED, "the request's body is not whole") from None
        finally:
            self._held_bytes -= len(body)
        return bytes(body)


def _events_in(body: bytes) -> list[bytes]:
    try:
        texts = list(map(bytes, _split_list(body)))
    except (ValueError, RecursionError):  # msgspec is far quicker, but does not take NaN
        try:
            texts = [_dump(each).encode() for each in from_json(body)]
        except ValueError as error:
            raise BadEventError(Reason.MALFORMED, str(error)) from None
    if len(texts) > MAX_REQUEST_EVENTS:
        raise BadEventError(Reason.TOO_LARGE, f"the list has over {MAX_REQUEST_EVENTS} events")
    return texts


def _json(status: HTTPStatus, value: object) -> web.Response:
    return web.Response(status=status, body=encode_json(value), content_type="application/json")

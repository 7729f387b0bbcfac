"""`serve`: POST /predict, with a model file or with a live model that it follows."""

import functools
import logging
import threading
import time
from http import HTTPStatus
from pathlib import Path

import msgspec
from aiohttp import web

from stream_logreg.clock import Clock
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.kafka.connect import connect
from stream_logreg.log.address import Address
from stream_logreg.metrics.readings import Readings
from stream_logreg.service.http import MAX_REQUEST_BYTES, serving
from stream_logreg.service.recovery import Recovery
from stream_logreg.service.scorer import Scorer
from stream_logreg.store import files

log = logging.getLogger(__name__)

MAX_REQUEST_EVENTS = 10_000

_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_STATUS = {
    Reason.MALFORMED: HTTPStatus.BAD_REQUEST,
    Reason.TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}


def serve(file: str | None, config: Config, stop: threading.Event) -> None:
    """Returns once `stop` is set."""
    options = config.process
    readings = Readings(options.name or Path(file).stem if file else Address.of(options).name)
    scorer = Scorer(readings, options.threshold)
    if file:
        scorer.use(files.load(Path(file)).pipeline, round(Path(file).stat().st_mtime * 1000))

    async def predict(request: web.Request) -> web.Response:
        started_s = time.perf_counter()
        response = await _answer(scorer, request)
        took_s = time.perf_counter() - started_s
        readings.observe("request_duration_seconds", [took_s], str(response.status))
        return response

    probes = {"/livez": lambda: True, "/readyz": lambda: scorer.pipeline is not None}
    routes = [web.post("/predict", predict)]
    with serving(options.listen, readings, probes, routes) as url:
        log.info("POST events to %s/predict", url)
        if file:
            stop.wait()
        else:
            connect_anew = functools.partial(connect, config(ConnectionSettings))
            scorer.follow(Recovery(connect_anew, Address.of(options), Clock(), stop))


async def _answer(scorer: Scorer, request: web.Request) -> web.Response:
    if scorer.pipeline is None:
        return _json(HTTPStatus.SERVICE_UNAVAILABLE, {"error": "the model is not loaded yet"})
    try:
        body = await _read(request)
        if not body.lstrip().startswith(b"["):
            return _json(HTTPStatus.OK, scorer.predict([body])[0])
        return _json(HTTPStatus.OK, scorer.predict(_events_in(body)))
    except BadEventError as error:
        status = _STATUS.get(error.reason, HTTPStatus.UNPROCESSABLE_ENTITY)
        return _json(status, {"reason": error.reason, "error": str(error)})


async def _read(request: web.Request) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise BadEventError(
            Reason.TOO_LARGE, f"the request is over {MAX_REQUEST_BYTES} bytes"
        ) from None
    except (web.RequestPayloadError, ConnectionError):
        raise BadEventError(Reason.MALFORMED, "the request's body is not whole") from None


def _events_in(body: bytes) -> list[bytes]:
    try:
        events = _split_list(body)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadEventError(Reason.MALFORMED, str(error)) from None
    if len(events) > MAX_REQUEST_EVENTS:
        raise BadEventError(Reason.TOO_LARGE, f"the list has over {MAX_REQUEST_EVENTS} events")
    return [bytes(event) for event in events]


def _json(status: HTTPStatus, value: object) -> web.Response:
    return web.Response(status=status, body=encode_json(value), content_type="application/json")

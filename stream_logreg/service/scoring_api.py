"""`serve`'s HTTP side: POST /predict, and the same probes and metrics as the service."""

import time
from http import HTTPStatus

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from stream_logreg.events.predictions import encode_json
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.metrics.readings import Readings
from stream_logreg.service.http import registry_of
from stream_logreg.service.scorer import Scorer

MAX_REQUEST_BYTES = 2**20
MAX_REQUEST_EVENTS = 10_000

_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_STATUS = {
    Reason.MALFORMED: HTTPStatus.BAD_REQUEST,
    Reason.TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}


def application(scorer: Scorer, readings: Readings) -> web.Application:
    registry = registry_of(readings)

    async def predict(request: web.Request) -> web.Response:
        started_s = time.perf_counter()
        response = await _answer(scorer, request)
        with readings.lock:
            took_s = time.perf_counter() - started_s
            readings.observe("request_duration_seconds", [took_s], str(response.status))
        return response

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(registry), headers=headers)

    async def probe(request: web.Request) -> web.Response:
        is_well = request.path == "/livez" or scorer.pipeline is not None
        return web.Response(text="OK\n") if is_well else _not_ready()

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.add_routes([web.post("/predict", predict), web.get("/metrics", metrics)])
    app.add_routes([web.get("/livez", probe), web.get("/readyz", probe)])
    return app


async def _answer(scorer: Scorer, request: web.Request) -> web.Response:
    if scorer.pipeline is None:
        return _not_ready()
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


def _not_ready() -> web.Response:
    return _json(HTTPStatus.SERVICE_UNAVAILABLE, {"error": "the model is not loaded yet"})


def _json(status: HTTPStatus, value: object) -> web.Response:
    return web.Response(status=status, body=encode_json(value), content_type="application/json")

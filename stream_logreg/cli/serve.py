"""`stream-logreg serve`"""

import asyncio
import functools
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from stream_logreg.cli import common
from stream_logreg.config.loading import Config
from stream_logreg.kafka.connect import connect
from stream_logreg.metrics.readings import Readings
from stream_logreg.service.http import cannot_listen, parse_listen
from stream_logreg.service.monitor import VERSION
from stream_logreg.service.recovery import StoppedError
from stream_logreg.service.scorer import Scorer
from stream_logreg.service.scoring_api import application
from stream_logreg.store import files

log = logging.getLogger(__name__)


def main(file: str | None, config: Config) -> None:
    file = common.model_file(file, config)
    stop = common.stop_on_signals()
    name = config.process.name or Path(file).stem if file else common.address(config).name
    readings = Readings(name)
    readings.set("build_info", 1, VERSION)
    scorer = Scorer(readings, config.process.threshold)

    keep_model: Callable[[], object]
    if file:
        scorer.use(files.load(Path(file)).pipeline, round(Path(file).stat().st_mtime * 1000))
        keep_model = stop.wait
    else:
        connect_anew = functools.partial(connect, common.connection(config))
        keep_model = functools.partial(scorer.follow, connect_anew, common.address(config), stop)
    with suppress(StoppedError):
        asyncio.run(_serve(application(scorer, readings), config.process.listen, keep_model))


async def _serve(app: web.Application, listen: str, keep_model: Callable[[], object]) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *parse_listen(listen)).start()
        except OSError as error:
            raise cannot_listen(listen, error) from None
        host, port = listen.rpartition(":")[0], runner.addresses[0][1]
        log.info("POST events to http://%s:%d/predict", host, port)
        await asyncio.to_thread(keep_model)
    finally:
        await runner.cleanup()

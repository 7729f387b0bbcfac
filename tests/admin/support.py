"""Changes as keywords, made with no log; and the service with no process of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

from stream_logreg import changes
from stream_logreg.admin.change import Request, with_challengers
from stream_logreg.cli.arguments import COMMANDS
from stream_logreg.config.loading import Config
from stream_logreg.service.learner import Learner
from stream_logreg.service.run import run
from tests.harness import wait_for


def request(**given):
    return Request.of(Config(*COMMANDS["change"].settings, keywords=given))


def changed(pipeline, **given):
    return changes.with_settings(pipeline, request(**given).settings).pipeline


def challenged(pipeline, *candidates):
    return with_challengers(pipeline, request(candidate=candidates).challengers, 0).pipeline


@contextmanager
def in_a_thread(site):
    """Gives the future of `run` once it is the learner. At the end it must stop cleanly, unless
    it has ended by itself."""
    flags = {flag[2:]: value for flag, value in zip(site.flags[::2], site.flags[1::2], strict=True)}
    given = flags | {"takeover_after": "1s", "listen": "127.0.0.1:0"}
    config, stop = Config(*COMMANDS["run"].settings, keywords=given), threading.Event()
    learning, turn = threading.Event(), Learner.turn

    def noting(self):
        learning.set()
        return turn(self)

    with ThreadPoolExecutor(1) as pool, patch.object(Learner, "turn", noting):
        service = pool.submit(run, None, config, stop)
        try:
            wait_for(lambda: learning.is_set() or service.done(), "a learner")
            assert learning.is_set(), service.result()
            yield service
        finally:
            has_ended = service.done()
            stop.set()
        assert has_ended or service.exception() is None

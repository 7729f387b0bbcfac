"""Saying why a command's first start is slow."""

import logging
from contextlib import AbstractContextManager

from numba.core import event as numba_events

log = logging.getLogger(__name__)


class _Announcer(numba_events.Listener):
    """numba tells it of compilations, and not of code that it finds on disk."""

    has_spoken = False

    def on_start(self, event: object) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            log.info("compiling for this processor, as each command does once: up to two minutes")

    def on_end(self, event: object) -> None:
        pass


def announcing_compilation() -> AbstractContextManager[object]:
    return numba_events.install_listener("numba:compile", _Announcer())

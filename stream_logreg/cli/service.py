"""`run` and `serve`"""

import signal
import threading

from stream_logreg.config.loading import Config
from stream_logreg.files.sinks import refuse_overwriting
from stream_logreg.service import run as running
from stream_logreg.service import serve as serving
from stream_logreg.service.compiling import watching_compilation
from stream_logreg.service.memory import returning_free_memory


@returning_free_memory()
def run(file: str | None, config: Config) -> None:
    options = config.process
    refuse_overwriting([file, options.load, options.save, options.rejects], [options.outcomes])
    running.run(file, config, _stop_on_signals())


@returning_free_memory()
def serve(file: str | None, config: Config) -> None:
    stop = _stop_on_signals()
    with watching_compilation(stop.is_set):
        serving.serve(file, config, stop)


def _stop_on_signals() -> threading.Event:
    """The first SIGTERM or SIGINT asks for a clean stop. A second one ends the process."""
    stop, numbers = threading.Event(), (signal.SIGTERM, signal.SIGINT)

    def ask_to_stop(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in numbers:
        signal.signal(number, ask_to_stop)
    return stop

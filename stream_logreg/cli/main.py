"""The entry point: one command's function, and its exit status."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from stream_logreg.cli import logs
from stream_logreg.cli.arguments import input_file, parse
from stream_logreg.errors import SettingError, StreamLogregError

# Each command is the function of its name. Only its module is imported, so `--help` is quick.
_MODULES = {"run": "service", "serve": "service", "replay": "replay"}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        name, file, config = parse(sys.argv[1:] if arguments is None else arguments)
        logs.start(config.process.log_format)
        file = input_file(name, file, config)
        # These import numba, so they wait until the arguments have proved right.
        from stream_logreg.cli.compiling import announcing_compilation

        module = importlib.import_module(f"stream_logreg.cli.{_MODULES.get(name, 'admin')}")
        # A batch makes thousands of short-lived objects and no cycles: do not keep searching them.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)  # nor search all that is left, which would delay each exit
        with announcing_compilation():
            getattr(module, name)(file, config)
        sys.stdout.flush()
    except StreamLogregError as error:
        logs.report(error)
        return 2 if isinstance(error, SettingError) else 1
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

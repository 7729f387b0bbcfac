"""Predictions, outcomes and rejects as JSON Lines, where there is no topic to put them on."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from stream_logreg.config.process import ProcessSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.predictions import encode_json_lines
from stream_logreg.events.records import Rejection
from stream_logreg.outputs import PredictionMaker
from stream_logreg.printable import printable_json
from stream_logreg.result import StepResult
from stream_logreg.store.files import private


class Sinks(ExitStack):
    def __init__(self, settings: ProcessSettings, predictions: str | None) -> None:
        super().__init__()
        self._maker = PredictionMaker(settings.threshold, settings.carry)
        self.callback(self._maker.warn_of_unseen)
        # For the step to give.
        self.reasons = settings.reasons if predictions else 0
        self.fields = settings.carry if predictions or settings.outcomes else ()
        self.in_outcomes = settings.carry if settings.outcomes else None
        self._predictions = self._open(predictions)
        self._outcomes = self._open(settings.outcomes)
        self._rejects = self._open(settings.rejects)

    def write(self, result: StepResult) -> None:
        if self._predictions:
            _write(self._predictions, self._maker.of(result))
        if self._outcomes:
            _write(self._outcomes, result.outcomes())
        if self._rejects:
            _write(self._rejects, [_describe(each) for each in result.rejections])

    def _open(self, name: str | None) -> BinaryIO | None:
        if name is None or name == "-":
            return sys.stdout.buffer if name else None
        try:
            return self.enter_context(open(name, "wb", opener=private))
        except OSError as error:
            raise FatalError(f"cannot write {name}: {error.strerror}") from None


def refuse_overwriting(inputs: list[str | None], outputs: list[str | None]) -> None:
    taken = {Path(name).resolve() for name in inputs if name and name != "-"}
    for name in outputs:
        if name and name != "-":
            if Path(name).resolve() in taken:
                raise SettingError(f"{name} is named twice, and would be overwritten")
            taken.add(Path(name).resolve())


def writable(flag: str, name: str | None) -> Path | None:
    """Checked before the work, not after it."""
    if name is None:
        return None
    if (Path(name).exists() and not Path(name).is_file()) or not Path(name).parent.is_dir():
        raise SettingError(f"{flag} {name}: name a regular file in a folder that exists")
    return Path(name)


def write_text(path: Path, text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", opener=private) as file:
            file.write(text)
    except OSError as error:
        raise FatalError(f"cannot write {path}: {error.strerror}") from None


def _write(file: BinaryIO, rows: list[Any]) -> None:
    try:
        file.write(printable_json(encode_json_lines(rows)))
        file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FatalError(f"cannot write {file.name}: {error.strerror}") from None


def _describe(rejection: Rejection) -> dict[str, object]:
    record = rejection.record
    return {
        "partition": record.partition,
        "offset": record.offset,
        "reason": rejection.reason,
        "message": rejection.message,
        "value": record.value and record.value.decode(errors="backslashreplace"),
    }

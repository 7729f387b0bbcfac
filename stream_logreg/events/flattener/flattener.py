"""Taking a run of events through the walk, until each is packed or refused."""

import math
from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_logreg.config.model import ModelSettings
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.document import too_deep
from stream_logreg.events.event import MAX_NAMES_LENGTH
from stream_logreg.events.fields import quote
from stream_logreg.events.flattener import walk, workspace
from stream_logreg.events.flattener.answers import Answers, too_many_features
from stream_logreg.events.flattener.crosses import with_crosses
from stream_logreg.events.flattener.fields import RepeatedNameError, TooManyFeaturesError
from stream_logreg.events.flattener.plain_text import with_plain_texts
from stream_logreg.events.flattener.workspace import NoRoomError, Workspace
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.events.selection import Selection, patterns_of_crosses

_USUAL_BYTES = 2**16  # of a new workspace
_MAX_ANSWER_BYTES = 2 * 2**20  # past this they are forgotten
_MAX_KEPT_BYTES = 16 * 2**20  # of a workspace that a huge event has grown

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(ext_hook=lambda _, data: int.from_bytes(data, signed=True)).decode


class Flattened(NamedTuple):
    """A row for each of the events that were taken, which are the first."""

    features: list[Any]  # packed, or None for one that has a fault
    has_features: list[bool]
    faults: dict[int, BadEventError]


class _Walked(NamedTuple):
    """One pass over the first events of a run."""

    outputs: list[Any]  # each event's packed features, or else a list of its questions
    has_features: list[bool]
    refusals: dict[int, BadEventError]


class Flattener:
    """Not for two threads at once."""

    def __init__(self, settings: ModelSettings, selection: Selection | None = None) -> None:
        events, self._derives = settings.events, settings.derives
        self.selection = Selection(events) if selection is None else selection
        self._answers = Answers(events, self._derives, self.selection)
        self.interprets = events.interprets
        self._crosses = patterns_of_crosses(events)
        name = events.feature_name(events.time)
        # Where features are derived, the event's own time is read as any other.
        self.time_name = name if self._derives and self.selection.keeps_field(name) else None
        self._work: Workspace
        # Where the answers start and end in it, and how many they are.
        self._first_answer = self._answers_end = self._answer_count = 0
        self._forget_answers()

    def flatten_all(self, events: list[Any]) -> list[bytes]:
        """Raises the first event's `BadEventError`.

        >>> from stream_logreg.events.packed import unpack
        >>> order = {"user": {"age": 41}, "items": [{"sku": "b", "n": 0.5}, {"sku": "a", "n": 2}]}
        >>> unpack(*Flattener(ModelSettings()).flatten_all([order]))
        {'items.#': 2.0, 'items.n': 2.5, 'items.sku': ['a', 'b'], 'user.age': 41.0}
        """
        features, _, faults = self.flatten(events, repeat(None))
        if faults:
            raise faults[min(faults)]
        return features

    def flatten(
        self, events: list[Any], times: Iterable[str | None], max_bytes: float = math.inf
    ) -> Flattened:
        """Each event is an object or a list. It takes at least one, and stops after about
        `max_bytes`, since features can be far larger than their record."""
        times = times if self.time_name else repeat(None)
        run = list(zip(events, repeat(self.time_name or ""), times, strict=False))
        done = self._flatten(run, max_bytes)
        for row in list(done.faults) if self.interprets and self._derives else ():
            event, *time = run[row]
            copies = with_plain_texts(event, drops=self._answers.ignores_inside)
            again = self._flatten([(each, *time) for each in copies], math.inf)
            if sound := [place for place in range(len(copies)) if place not in again.faults]:
                done.features[row] = again.features[sound[0]]
                done.has_features[row] = again.has_features[sound[0]]
                del done.faults[row]
        return done

    def _flatten(self, run: list[Any], max_bytes: float) -> Flattened:
        done = Flattened([None] * len(run), [False] * len(run), {})
        left, first_is_new = list(range(len(run))), True
        while left and (max_bytes >= 0 or left[0] == 0):
            if first_is_new:  # or it might lose the answers that it asked for, and never end
                self._bound_memory()
            walked = self._walk(run if len(left) == len(run) else [run[row] for row in left])
            outputs, has_features = walked.outputs, walked.has_features
            if len(outputs) == len(run) and not self._crosses and list not in map(type, outputs):
                return Flattened(outputs, has_features, {})
            again, answers = [], dict[bytes, bytes]()
            for place, (row, output) in enumerate(zip(left, outputs, strict=False)):
                try:
                    if place in walked.refusals:
                        done.faults[row] = walked.refusals[place]
                    elif type(output) is list:
                        self._answer(output, answers)
                        again.append(row)
                    elif max_bytes >= 0 or row == 0:
                        if self._crosses:
                            output = with_crosses(output, self._crosses, self._derives)
                        done.features[row], done.has_features[row] = output, has_features[place]
                        max_bytes -= len(output)
                    else:
                        again.append(row)
                except BadEventError as error:
                    done.faults[row] = error.copy()
            self._remember(answers)
            left, first_is_new = again + left[len(outputs) :], left[0] not in again[:1]
        count = left[0] if left else len(run)
        faults = {row: fault for row, fault in done.faults.items() if row < count}
        return Flattened(done.features[:count], done.has_features[:count], faults)

    def _walk(self, run: list[Any]) -> _Walked:
        packed, has_features, refusals = _packed(run), np.zeros(len(run), bool), {}
        end = self._append(packed)
        work = self._work
        progress = work.progress[0]
        first = self._answers_end + msgpack.header_bytes(packed[0])
        progress["events"], progress["at"], progress["run_end"] = 0, first, end
        progress["out_end"] = msgpack.MAX_HEADER_BYTES
        while True:
            try:
                walk.walk(work, self._answers.top_flags, has_features)
                break
            except NoRoomError:
                self._resize(2 * len(work.text), end)
                return self._walk(run)
            except _REFUSALS as error:
                if not progress["questions"]:  # their answers might change it
                    refusals[int(progress["events"])] = self._fault(error)
                walk.pass_over(work)
        header = bytes([msgpack.LIST_32]) + int(progress["events"]).to_bytes(4)
        work.out.data[: len(header)] = header
        outputs = _decode(work.out.data[: progress["out_end"]])
        return _Walked(outputs, has_features.tolist(), refusals)

    def _fault(self, error: Exception) -> BadEventError:
        if isinstance(error, RepeatedNameError):
            progress = self._work.progress[0]
            name = self._work.text[progress.repeated : progress.repeated_end].tobytes().decode()
            fault = "appears twice once nested names are joined by dots"
            return BadEventError(Reason.BAD_FEATURE, f"the feature {quote(name)} {fault}")
        if isinstance(error, walk.NamesTooLongError):
            fault = f"the event's names, joined by dots, pass {MAX_NAMES_LENGTH} bytes"
            return BadEventError(Reason.TOO_LARGE, fault)
        return too_deep() if isinstance(error, walk.TooDeepError) else too_many_features()

    def _answer(self, questions: list[bytes], answers: dict[bytes, bytes]) -> None:
        """Add one event's answers. Only its first question may raise, since an answer may uncover
        an earlier fault. So the fault that is named does not depend on what is remembered."""
        for place, question in enumerate(questions):
            try:
                if question not in answers:
                    answers[question] = _packed(self._answers.answer(*_decode(question)))
            except BadEventError:
                if not place:
                    raise
                return

    def _remember(self, answers: dict[bytes, bytes]) -> None:
        start = self._answers_end
        self._answers_end = self._append(b"".join(map(b"".join, answers.items())))
        self._answer_count += len(answers)
        if 2 * self._answer_count >= len(self._work.questions):
            questions = np.zeros(4 << self._answer_count.bit_length(), np.int64)
            self._work, start = self._work._replace(questions=questions), self._first_answer
        workspace.index(self._work.text, self._work.questions, start, self._answers_end)

    def _bound_memory(self) -> None:
        if self._answers_end > _MAX_ANSWER_BYTES or len(self._work.text) > _MAX_KEPT_BYTES:
            self._forget_answers()

    def _forget_answers(self) -> None:
        self._work = Workspace.of(
            _USUAL_BYTES, np.zeros(1, np.int64), self._derives, self.interprets
        )
        # The walk compares bytes, so each number is there in every form that equals it.
        numbers = [float(each) for each in self._answers.missing if isinstance(each, int | float)]
        forms = [*numbers, *(int(n) for n in numbers if n % 1 == 0), *[-0.0] * (0 in numbers)]
        self._answers_end = self._answer_count = 0
        self._answers_end = self._append(_packed([*self._answers.missing, *forms]))
        self._first_answer = self._answers_end

    def _append(self, data: bytes) -> int:
        """Put it after the answers, and return where it ends."""
        if (end := self._answers_end + len(data)) > len(self._work.text):
            self._resize(2 * end, self._answers_end)
        self._work.text.data[self._answers_end : end] = data
        return end

    def _resize(self, size_bytes: int, kept_bytes: int) -> None:
        former = self._work
        self._work = Workspace.of(size_bytes, former.questions, self._derives, self.interprets)
        self._work.text[:kept_bytes] = former.text[:kept_bytes]


_REFUSALS = (RepeatedNameError, TooManyFeaturesError, walk.NamesTooLongError, walk.TooDeepError)


def _packed(value: Any) -> bytes:
    try:
        return _encode(value)
    except OverflowError:
        return _encode(_with_huge_integers(value))


def _with_huge_integers(value: Any) -> Any:
    if type(value) is dict:
        return dict(zip(value, map(_with_huge_integers, value.values()), strict=True))
    if type(value) in (list, tuple):
        return list(map(_with_huge_integers, value))
    if type(value) is not int or -(2**63) <= value < 2**64:
        return value
    digits = value.to_bytes(value.bit_length() // 8 + 1, signed=True)
    return msgspec.Raw(bytes([msgpack.HUGE_INTEGER]) + len(digits).to_bytes(4) + b"\0" + digits)

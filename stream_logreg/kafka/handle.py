"""One client object, and the thread on which its blocking calls run.

The caller waits for that thread, and so can always stop waiting, whatever the client does. Closing
is the thread's last job, so it happens even after a call that was given up. The thread is a daemon:
if the client never lets go of it, the process can still exit.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from stream_logreg.errors import StreamLogregError, UnavailableError
from stream_logreg.kafka.failures import LOGIN_REFUSALS, UNKNOWN_TOPIC, ClientError, from_python
from stream_logreg.kafka.pace import Pace

T = TypeVar("T")

DEADLINE_S = 10.0
# Under half the deadline, so that a silent broker leaves time to ask another.
REQUEST_TIMEOUT_MS = 4000
# How long a killed writer's transaction can hold up readers, if nobody fences it first.
TRANSACTION_TIMEOUT_MS = 15_000

GRACE_S = 0.5  # lets a client's own timeout, which says more, come first
CLOSE_S = 1.0
RETRY_PAUSE_S = 0.05
NEW_TOPIC_S = 1.0  # brokers hear of a new topic one after another


class Handle(ABC):
    def __init__(self) -> None:
        self.client: Any = None
        self.pace: Pace | None = None  # a producer's
        self.on_delay: Callable[[float], None] = lambda delay_s: None  # takes each throttle time
        self.has_logged_in = False  # whether the brokers once accepted these credentials
        self._refusal: ClientError | None = None
        self._trouble: tuple[float, ClientError] | None = None
        self._closing = threading.Event()
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="kafka-calls", daemon=True)
        self._thread.start()

    @abstractmethod
    def _translate(self, error: Exception) -> ClientError: ...

    @abstractmethod
    def _interrupt(self) -> None:
        """Make a blocked call return soon. Runs on the caller's thread."""

    @abstractmethod
    def _release(self) -> None:
        """Free the client's threads and sockets, and send nothing more."""

    def call(self, doing: str, work: Callable[[], T], wait_s: float = DEADLINE_S) -> T:
        """Run `work`. Its failure is reported as "cannot <doing>: <cause>"."""
        self.check(doing)
        outcome: Future[T] = Future()
        started = time.monotonic()
        self._jobs.put((outcome, work))
        while not outcome.done() and (left_s := self.time_left_s(started, wait_s + GRACE_S)):
            wait([outcome], left_s)
        if outcome.done():
            error = outcome.exception()
        else:
            outcome.cancel()
            error = ClientError(f"no answer in {wait_s:.0f} s")
        if error is not None:
            raise self.explain(doing, error, started) from None
        return outcome.result()

    def time_left_s(self, started: float, wait_s: float = DEADLINE_S) -> float:
        """Of a call's time, which begins anew once a quota's delay is over. Never negative."""
        begins = max(started, self.pace.resume_s) if self.pace else started
        return max(0.0, begins + wait_s - time.monotonic())

    def drop_client(self) -> None:
        """So that another can be opened. Runs on the handle's thread."""
        self._interrupt()
        self._release()
        self.client = None

    def insist(self, doing: str, work: Callable[[], T]) -> T:
        """Like `call`, but repeat `work` while leaders move or a broker is away."""
        started = time.monotonic()

        def attempts() -> T:
            while True:
                try:
                    return work()
                except Exception as error:
                    failure = self.normalize(error)
                patience_s = NEW_TOPIC_S if failure.code == UNKNOWN_TOPIC else DEADLINE_S
                late = time.monotonic() - started > patience_s
                hopeless = late or self._refusal or not failure.transient
                if hopeless or self._closing.wait(RETRY_PAUSE_S):
                    raise failure

        return self.call(doing, attempts)

    def check(self, doing: str) -> None:
        if self._closing.is_set():
            raise UnavailableError(f"cannot {doing}: the connection is closed")
        if self._refusal:
            raise self._judge(self._refusal, doing)

    def note(self, trouble: ClientError) -> None:
        """Record why a connection broke. Clients retry in silence, and report only timeouts."""
        self._trouble = (time.monotonic(), trouble)
        if trouble.refuses_connection():
            self._refusal = trouble

    def explain(self, doing: str, error: BaseException, since: float) -> StreamLogregError:
        if isinstance(error, StreamLogregError):
            return error
        failure = self._refusal or self.normalize(error)
        if not self._refusal and self._trouble and self._trouble[0] >= since:
            # Whatever a client raises while a connection breaks is put down to that.
            failure = ClientError(f"{failure} ({self._trouble[1]})", failure.code)
        return self._judge(failure, doing)

    def close(self) -> None:
        close_all([self])

    def normalize(self, error: BaseException) -> ClientError:
        if isinstance(error, ClientError):
            return error
        return self._translate(error) if isinstance(error, Exception) else from_python(error)

    def _judge(self, failure: ClientError, doing: str) -> StreamLogregError:
        if self.has_logged_in and failure.code in LOGIN_REFUSALS:
            # A token has expired or a password has changed. Reconnecting reads them again, and
            # only a refusal then is final.
            return UnavailableError(f"cannot {doing}: the login is no longer accepted ({failure})")
        return failure.explain(doing)

    def _serve(self) -> None:
        while job := self._jobs.get():
            _run(*job)
            del job  # its result may be large
        with suppress(Exception):
            self._release()


def _run(outcome: Future[T], work: Callable[[], T]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)


def close_all(handles: Iterable[Handle]) -> None:
    """Close them side by side, so that all together take no longer than one."""
    closing = [handle for handle in handles if not handle._closing.is_set()]
    for handle in closing:
        handle._closing.set()
        with suppress(Exception):
            handle._interrupt()
        handle._jobs.put(None)
    deadline = time.monotonic() + CLOSE_S
    for handle in closing:
        handle._thread.join(max(0.0, deadline - time.monotonic()))

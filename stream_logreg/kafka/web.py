"""One HTTP request with a deadline, for the servers that stand beside Kafka."""

import base64
import http.client
import ssl
import threading
import urllib.error
import urllib.request
from concurrent.futures import Future
from typing import Any

from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka.credentials import trusting

_MAX_ANSWER_BYTES = 16 * 2**20


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the password to a host that nobody named."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class WebServer:
    """`title` names it in errors. `ca` is the file of authorities that `ca_flag` gave, if any."""

    def __init__(self, title: str, ca: str | None, ca_flag: str) -> None:
        self._title, self._ca_flag = title, ca_flag
        https = urllib.request.HTTPSHandler(context=trusting(ca, ca_flag))
        self._opener = urllib.request.build_opener(https, _NoRedirects)

    def ask(self, request: urllib.request.Request, deadline_s: float) -> tuple[int, bytes]:
        """The status and the body. Raises `UnavailableError`, or `FatalError` if not trusted."""
        # A socket's timeout covers neither the look-up of a name nor an answer that trickles.
        outcome: Future[tuple[int, bytes]] = Future()
        arguments = request, deadline_s, outcome
        threading.Thread(target=self._exchange, args=arguments, daemon=True).start()
        try:
            return outcome.result(deadline_s)
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise FatalError(
                    f"the certificate of {self._title} is not trusted: {cause.verify_message};"
                    f" see {self._ca_flag}"
                ) from None
            why = str(cause) or f"no answer in {deadline_s:g} s"
            raise UnavailableError(f"cannot reach {self._title}: {why}") from None

    def _exchange(
        self, request: urllib.request.Request, timeout_s: float, outcome: Future[tuple[int, bytes]]
    ) -> None:
        try:
            try:
                response = self._opener.open(request, timeout=timeout_s)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                outcome.set_result((response.status, response.read(_MAX_ANSWER_BYTES)))
        except Exception as error:
            outcome.set_exception(error)


def basic_login(user: str, password: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}

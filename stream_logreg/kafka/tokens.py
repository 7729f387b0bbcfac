"""Tokens for `--sasl oauthbearer`, from a file or by OAuth's client credentials grant.

A token is opaque here, so it need not be a JWT. It is never part of a message.
"""

import logging
import re
import threading
import time
import urllib.request
from urllib.parse import quote_plus, urlencode

import msgspec

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.errors import FatalError, SettingError, StreamLogregError, UnavailableError
from stream_logreg.kafka.credentials import read_secret, secret
from stream_logreg.kafka.web import WebServer, basic_login

logger = logging.getLogger(__name__)

DEADLINE_S = 5.0
RETRY_S = 5.0
ASSUMED_LIFE_S = 60.0  # of a token whose endpoint does not say
_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")  # all that a bearer token may hold
_REFUSAL = re.compile(
    rb"invalid_(client|grant|request|scope)|unauthorized_client|unsupported_grant_type"
)


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class Tokens:
    """Keeps a current token for any thread. The constructor raises if it cannot get the first."""

    def __init__(self, settings: ConnectionSettings) -> None:
        self._settings = settings
        self.extensions = dict(pair.split("=", 1) for pair in settings.sasl_extension)
        self._lock = threading.Lock()
        self._token, self._due_s = "", 0.0
        self._renew()

    def token(self) -> str:
        """Renews it first if that is due. If renewing fails, returns the last token."""
        with self._lock:
            if time.monotonic() >= self._due_s:
                try:
                    self._renew()
                except StreamLogregError as error:
                    self._due_s = time.monotonic() + RETRY_S
                    logger.warning("keeping the last token: %s", error)
            return self._token

    def _renew(self) -> None:
        if path := self._settings.sasl_token_file:
            token, life_s = read_secret(path, "--sasl-token-file").strip(), 0.0
            if not _TOKEN.fullmatch(token):
                raise SettingError("--sasl-token-file must hold a bearer token, and nothing else")
        else:
            token, life_s = self._request()
        # Clients log in again at 85% of a token's life or later, and must find a new one then.
        self._token, self._due_s = token, time.monotonic() + life_s / 2

    def _request(self) -> tuple[str, float]:
        settings = self._settings
        title = f"the token endpoint {settings.sasl_token_url}"
        form = {"grant_type": "client_credentials"}
        if settings.sasl_scope:
            form["scope"] = settings.sasl_scope
        if settings.sasl_audience:
            form["audience"] = settings.sasl_audience
        client = settings.sasl_username or "", secret(settings, "sasl_password") or ""
        # The standard asks for the encoding, but some endpoints do not undo it.
        headers = basic_login(*map(quote_plus if settings.sasl_header_urlencode else str, client))
        headers["Accept"] = "application/json"
        request = urllib.request.Request(
            settings.sasl_token_url or "", urlencode(form).encode(), headers
        )
        server = WebServer(title, settings.sasl_token_ca, "--sasl-token-ca")
        status, body = server.ask(request, DEADLINE_S)
        if status in (400, 401, 403):
            # Only the standard's codes are quoted, since a server's own words may echo a secret.
            cause = code[0].decode() if (code := _REFUSAL.search(body)) else f"HTTP {status}"
            raise FatalError(
                f"{title} refused to give a token ({cause}); check --sasl-username, its password,"
                " --sasl-scope and --sasl-audience, or try --no-sasl-header-urlencode"
            )
        try:
            grant = msgspec.json.decode(body, type=_Grant, strict=False)  # some quote the number
        except (msgspec.DecodeError, UnicodeDecodeError):
            grant = None
        if status != 200 or not grant or not _TOKEN.fullmatch(grant.access_token):
            raise UnavailableError(
                f"{title} gave HTTP {status} and no bearer token; if it is up, check the URL"
            )
        return grant.access_token, ASSUMED_LIFE_S if grant.expires_in is None else grant.expires_in


# They outlive connections, so that reconnecting neither needs the endpoint nor uses up its quota.
kept_tokens: dict[ConnectionSettings, Tokens] = {}


def tokens_for(settings: ConnectionSettings) -> Tokens:
    if settings not in kept_tokens:
        kept_tokens[settings] = Tokens(settings)
    return kept_tokens[settings]

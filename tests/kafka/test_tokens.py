"""Getting a token, and whose fault it is when that fails. test_security.py logs in with them."""

import shutil

import pytest

from deploy.broker.certificates import Certificates
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.errors import FatalError, SettingError, UnavailableError
from stream_logreg.kafka.tokens import Tokens
from tests.kafka.issuer import Issuer


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("certificates need openssl")
    made = Certificates(tmp_path_factory.mktemp("issuer"))
    made.make()
    return made


@pytest.fixture
def issuer(certificates):
    with Issuer(certificates, life_s=0) as running:
        yield running


@pytest.mark.parametrize(
    ("given", "fault", "error", "cause"),
    [
        ({"sasl_password": "hunter2"}, None, FatalError, "invalid_client"),
        ({"sasl_token_ca": None}, None, FatalError, "--sasl-token-ca"),
        ({}, (400, {"error": "invalid_request"}), FatalError, "invalid_request"),
        ({}, (503, {}), UnavailableError, "HTTP 503"),
        ({}, (200, "a login page"), UnavailableError, "no bearer token"),
        ({}, (200, {"access_token": "hunter2\1"}), UnavailableError, "no bearer token"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(issuer, given, fault, error, cause):
    issuer.fault = fault
    with pytest.raises(error, match=cause) as caught:
        Tokens(ConnectionSettings(**issuer.settings | given))
    assert "hunter2" not in str(caught.value)


def test_the_last_token_serves_while_the_endpoint_is_down(issuer, caplog):
    issuer.fault = 200, {"access_token": "first", "expires_in": "0"}
    tokens = Tokens(ConnectionSettings(**issuer.settings))
    issuer.fault = 503, {}
    assert [tokens.token(), tokens.token()] == ["first"] * 2
    assert len(issuer.forms) == 2
    assert "keeping the last token" in caplog.text


def test_a_token_of_unknown_life_is_kept_for_a_while(issuer):
    issuer.fault = 200, {"access_token": "first", "expires_in": None}
    assert Tokens(ConnectionSettings(**issuer.settings)).token() == "first"
    assert len(issuer.forms) == 1


def test_the_audience_is_asked_for(issuer):
    Tokens(ConnectionSettings(**issuer.settings, sasl_audience="https://kafka/"))
    assert issuer.forms == [{"grant_type": ["client_credentials"], "audience": ["https://kafka/"]}]


def test_the_login_is_url_encoded_unless_that_is_turned_off(issuer):
    issuer.fault = 200, {"access_token": "first"}
    Tokens(ConnectionSettings(**issuer.settings))
    Tokens(ConnectionSettings(**issuer.settings, sasl_header_urlencode=False))
    assert issuer.logins == ["the%3Aclient:hunter2+%2B%25", "the:client:hunter2 +%"]


def test_a_file_must_hold_only_a_token(tmp_path):
    (tmp_path / "token").write_text('{"access_token": "hunter2"}')
    with pytest.raises(SettingError, match="nothing else") as caught:
        Tokens(ConnectionSettings(sasl="oauthbearer", sasl_token_file=str(tmp_path / "token")))
    assert "hunter2" not in str(caught.value)

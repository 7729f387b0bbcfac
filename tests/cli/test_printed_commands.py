"""A command in a message works when it is pasted, and shows no secret."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from msgspec import structs

from stream_logreg.cli.arguments import parse
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.extras import install_command
from tests.harness import Site, cli
from tests.support import stream, write_events

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("extra", ["librdkafka", "parquet", "schema-registry"])
def test_an_extra_is_installed_by_the_names_of_its_libraries(extra):
    libraries = PROJECT["optional-dependencies"][extra]
    expected = [sys.executable, "-m", "pip", "install", *libraries]
    assert shlex.split(install_command(extra)) == expected


def test_the_connection_is_repeated_but_for_what_may_be_secret(monkeypatch):
    public = ConnectionSettings(
        brokers="127.0.0.1:1,[::1]:2",
        client="librdkafka",
        tls_ca="my authorities.pem",
        tls_verify_host=False,
        sasl="oauthbearer",
        sasl_username="-me",
        sasl_password="hidden",
        sasl_token_url="https://127.0.0.1/token",
    )
    given = structs.replace(public, client_property=("k=hidden",), sasl_extension=("k=hidden",))
    assert "hidden" not in given.as_flags()
    monkeypatch.setenv("STREAM_LOGREG_SASL_PASSWORD", "hidden")
    *_, config = parse(["skip", *shlex.split(given.as_flags())])
    assert config(ConnectionSettings) == public
    with_query = structs.replace(public, sasl_token_url="https://127.0.0.1/token?key=hidden")
    assert "hidden" not in with_query.as_flags()


def test_the_commands_that_feed_change_and_undo_work_as_printed(kafka, topic, tmp_path):
    def paste(text, **blanks):
        [command] = re.findall(r"(?:`|this: )stream-logreg ([^`\n]*)", text)
        result = cli(*(blanks.get(word, word) for word in shlex.split(command)))
        assert result.status == 0, result.err
        return result.out

    site, name = Site(kafka, topic), f"{topic}-new"
    write_events(file := tmp_path / "events.jsonl", stream(50))
    paste(site.run_to_end("--topic", name).err, FILE=file)
    assert site.run_to_end("--topic", name).status == 0
    before = site.inspect("--name", name)
    assert before["step"] == 50

    changed = paste(site.run_to_end("--topic", name, "--l2", "0.5").err)
    assert "settings: --l2 0.5" in changed
    paste(changed)
    assert site.inspect("--name", name)["settings"] == before["settings"]

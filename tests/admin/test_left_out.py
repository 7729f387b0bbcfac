"""A field that a model leaves out is neither read nor stored until an operator asks for it."""

import json
import shlex

import pytest

from stream_logreg import changes
from stream_logreg.admin.change import Request, change
from stream_logreg.cli.arguments import parse
from stream_logreg.errors import SettingError
from stream_logreg.log.follower import read_live
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from tests.admin.support import challenged, changed, request
from tests.harness import cli
from tests.log import support as logs
from tests.support import learn, records, settings, write_events

EVENTS = [
    {"features": {"a": n % 5, "b": n % 3, "user": {"age": n, "email": "ann@x"}}, "label": n % 2}
    for n in range(30)
]
EMAIL = "user.email"
HIDING = pytest.mark.parametrize(
    "hiding",
    [{"ignore": EMAIL}, {"ignore": "features.*mail"}, {"only": ["a", "b", "user.age"]}],
    ids=str,
)


def readers(pipeline, events=EVENTS, text=b"ann@x"):
    """The names of the models that know the text, once they have learned these events too."""
    pipeline.step(records(events))
    models = {pipeline.name: pipeline.model} | {n: c.model for n, c in pipeline.challengers.items()}
    return [name for name, model in models.items() if text in model.vocabulary.save()]


def by_flags(live, *flags):
    asked = Request.of(parse(["change", *map(str, flags)])[2])
    return changes.with_settings(live, asked.settings).pipeline


@HIDING
def test_no_list_from_a_flag_a_file_or_a_variable_has_it_read(hiding, tmp_path, monkeypatch):
    (config := tmp_path / "edited.toml").write_text("ignore = []\nonly = []\nl2 = 0.1")
    for flags in (["--ignore", "b"], ["--only", "a"], ["--config", config], ["--unset", "cross"]):
        assert readers(by_flags(learn(EVENTS, **hiding)[0], *flags)) == []
    monkeypatch.setenv("STREAM_LOGREG_IGNORE", "b")
    live = by_flags(learn(EVENTS, **hiding)[0])
    assert (readers(live), live.model.vocabulary.slot("b")) == ([], -1)


@pytest.mark.parametrize(
    ("hiding", "asked", "left"),
    [
        ({"ignore": [EMAIL, "b"]}, {"unset": f"ignore={EMAIL}"}, ("b",)),
        (
            {"ignore": [EMAIL, "b"]},
            {"unset": f"ignore=features.{EMAIL}", "ignore": "a"},
            ("b", "a"),
        ),
        ({"ignore": [EMAIL, "b"]}, {"unset": "ignore"}, ()),
        ({"ignore": [EMAIL, "b"]}, {"unset": "ignore", "ignore": "a"}, ("a",)),
        ({"only": "a"}, {"unset": "only"}, ()),
        ({"only": "a"}, {"only": ["a", EMAIL]}, ()),
        ({"only": "a"}, {"unset": "only", "only": ["a", "u*"]}, ()),
    ],
    ids=str,
)
def test_it_is_read_again_when_that_is_asked_for_and_the_command_says_so(hiding, asked, left):
    live, notes = changes.with_settings(learn(EVENTS, **hiding)[0], request(**asked).settings)
    assert (readers(live), live.settings.events.ignore) == (["default"], left)
    assert "will be read and stored" in notes[0]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"only": ["a", "user"]}, "also give --unset only"),
        ({"only": "*"}, "also give --unset only"),
        ({"unset": "ignore=c"}, "--ignore names b, and not that"),
        ({"unset": "ignore=b", "ignore": "b"}, "not both"),
    ],
    ids=str,
)
def test_an_unclear_request_is_refused(asked, cause):
    with pytest.raises(SettingError, match=cause):
        changed(learn(EVENTS, only=["a", "user.age"], ignore="b")[0], **asked)


@pytest.mark.parametrize(
    ("before", "ignored", "after"),
    [
        ("old", "old.email", "new"),
        ("old.row", "email", "old"),
        ("old", "row.email", "old.row"),
        ("old.row", "email", "features"),
    ],
)
def test_it_stays_out_under_another_path_to_the_features(before, ignored, after):
    row = {"a": 1, "email": "ann@x"}
    event = {"old": {"row": row}, "label": 1} | ({"new": row} if after == "new" else {})
    live = challenged(learn([], features=before, ignore=ignored)[0], "c:l2=0.1")
    live = changed(live, features=after)
    assert (readers(live, [event]), live.model.step) == ([], 1)


@HIDING
def test_a_challenger_leaves_it_out_too_even_if_its_file_did_not(hiding, tmp_path):
    files.save(path := tmp_path / "all.model", Snapshot(learn(EVENTS)[0]))
    [unset] = hiding
    candidates = ["b:ignore=b", "a:only=a", f"file:load={path}", f"less:load={path},ignore=b"]
    candidates += [f"told:unset={unset}", f"file-told:load={path},unset={unset}"]
    live = challenged(learn(EVENTS, **hiding)[0], *candidates)
    assert readers(live) == ["told", "file-told"]
    assert "file" not in readers(changes.promoted(live, "file", 0).pipeline)


@HIDING
def test_challengers_stop_reading_it_with_the_model_so_no_promotion_brings_it_back(hiding):
    live = changed(challenged(learn(EVENTS)[0], "c:l2=0.1", "d:ignore=b"), **hiding)
    assert readers(changes.promoted(live, "c", 0).pipeline) == []


def test_a_challenger_that_would_be_left_no_field_must_be_dropped():
    with pytest.raises(SettingError, match="share no field; also give --drop c"):
        changed(challenged(learn(EVENTS)[0], "c:only=b"), only="a")


@HIDING
def test_a_loaded_file_keeps_it_out(hiding, tmp_path):
    files.save(path := tmp_path / "first.model", Snapshot(learn(EVENTS, **hiding)[0]))
    events, saved = write_events(tmp_path / "events", EVENTS), tmp_path / "next.model"
    for flags, expected in [(["--ignore", "b"], []), (["--unset", *hiding], ["default"])]:
        assert cli("replay", events, "--load", path, "--save", saved, *flags).status == 0
        assert readers(files.load(saved).pipeline) == expected


def test_instances_start_with_the_old_flags_the_new_or_both_and_store_nothing_of_it():
    kafka = logs.memory_kafka()
    logs.learn(kafka, EVENTS, settings(ignore=EMAIL))
    change(logs.state_log(kafka), request(ignore="b"))
    for ignored in ([EMAIL], ["b"], ["b", EMAIL], []):
        live = logs.learn(kafka, EVENTS, settings(ignore=ignored))
        assert live.settings.events.ignore == (EMAIL, "b")
    assert readers(live) == []


@HIDING
def test_the_command_that_a_refused_instance_prints_keeps_it_out_and_lets_it_start(hiding):
    kafka, given = logs.memory_kafka(), settings(ignore="b", missing="-inf", l1=0.1)
    logs.learn(kafka, EVENTS, settings(**hiding, l2=0.1))
    with pytest.raises(SettingError) as refusal:
        logs.learn(kafka, [], given)
    _, *command = shlex.split(str(refusal.value).split("`")[1])
    change(logs.state_log(kafka), Request.of(parse(command)[2]))
    assert logs.learn(kafka, EVENTS, given).settings.learning == given.learning
    assert readers(read_live(logs.state_log(kafka)).pipeline) == []


def test_labels_that_wait_for_their_events_keep_the_number_of_outputs():
    """Compiled code would read a second label where there is none."""
    live = learn([{"id": 1, "time": 5, "label": 1}], label_window="1h")[0]
    with pytest.raises(SettingError, match="other outputs"):
        changed(live, label=["label", "bought"])


@pytest.mark.parametrize("pattern", [EMAIL, "*mail"])
@pytest.mark.parametrize("flags", [["--no-derive"], ["--text", "user"], ["--categorical", "u*"]])
def test_nor_is_it_read_as_part_of_the_json_text_that_holds_it(pattern, flags):
    events = [
        each | {"features": each["features"] | {"user": json.dumps(each["features"]["user"])}}
        for each in EVENTS * 10
    ]
    live = by_flags(learn(events, ignore=pattern)[0], *flags)
    assert readers(live, events, b"ann") == []
    assert b"user.age" in live.model.vocabulary.save()

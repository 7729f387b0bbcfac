"""Settings that do not fit the input stop a new model, and a misleading result gets no verdict."""

import json
import random

import pytest

from stream_logreg.files.json_text import split_values
from tests.harness import cli
from tests.support import stream, write_events

EVENTS = stream(400)


def relabelled(false, true, events=EVENTS):
    return [event | {"label": true if event["label"] else false} for event in events]


@pytest.fixture
def replay(tmp_path):
    return lambda events, *flags: cli("replay", write_events(tmp_path / "in", events), *flags)


RARE_TWOS = [event | {"label": 2 if at % 100 == 50 else 1} for at, event in enumerate(EVENTS)]
MISFITS = {
    "labels 1 and 2": (relabelled(1, 2), ["values of 'label' are", "1 (", "2 ("], "--positive 2"),
    "a rare class": (RARE_TWOS, ["1 (396), 2 (4)"], "--positive 2"),
    "words": (relabelled("ham", "spam"), ["'ham' (", "'spam' ("], "--positive spam"),
    "an envelope": ([{"data": e} for e in EVENTS], ["envelope"], "--label data.label"),
    "Debezium": (
        [{"op": "c", "before": None, "after": e} for e in EVENTS],
        ["Debezium"],
        "--features after",
    ),
}


@pytest.mark.parametrize("command", [["replay"], ["run", "--listen", "127.0.0.1:0"]])
@pytest.mark.parametrize(("events", "seen", "cure"), MISFITS.values(), ids=MISFITS)
def test_a_misfit_stops_before_any_output_and_names_its_cure(tmp_path, command, events, seen, cure):
    file = write_events(tmp_path / "in", events)
    stopped = cli(*command, file, "--save", tmp_path / "model")
    assert (stopped.status, stopped.out, (tmp_path / "model").exists()) == (1, "", False)
    assert all(each in stopped.err for each in [*seen, cure.split()[0], "--keep-going"]), (
        stopped.err
    )
    more = ["--label", "after.label"] * ("after" in cure)
    assert cli("replay", file, *cure.split(), *more, "--json").json["models"][0]["learned"] == 400
    assert "--keep-going" not in cli(*command, file, "--keep-going").err


def test_of_several_outputs_the_one_at_fault_is_named(replay):
    events = [event | {"b": at % 2 + 1} for at, event in enumerate(EVENTS)]
    assert "of 'b' are 1 (200), 2 (200)" in replay(events, "--label", "label", "--label", "b").err


def test_a_wrong_path_is_shown_beside_the_fields(replay):
    assert (
        "--features row. Its fields are id, label, features.x"
        in replay(EVENTS, "--features", "row").err
    )


def test_strays_are_just_rejects_and_the_verdict_tells_of_many(replay):
    few = replay([b"?", *relabelled(2, 2)[:2], *EVENTS], "--json").json
    assert (few["rejected"], few["verdict"][-14:]) == (3, "the base rate.")
    many = replay([*relabelled(2, 2)[:100], *EVENTS], "--json").json
    assert "20% of the records were rejected" in many["verdict"]


def test_a_change_streams_updates_are_no_misfit(replay):
    changes = [event | {"__op": operation} for event in EVENTS for operation in "cuud"]
    assert "rejected" not in replay(changes, "--json").json["verdict"]


def test_a_weight_that_appears_later_is_a_feature_and_is_pointed_out(replay):
    rows = [event["features"] | {"label": event["label"]} for event in stream(5100)]
    report = replay([*rows, rows[0] | {"weight": -3}], "--json").json
    assert report["rejected"] == 0
    assert "'weight' is read as a feature" in report["cautions"][0]


OTHER_FORMATS = {
    "libsvm": b"+1 1:0.5 7:-1e3\n-1 2:1\n",
    "Vowpal Wabbit": b"1 2.0 'tag|user age:25 male |ad a\n",
    "ARFF": b"% Title\n%\n\n@RELATION iris\n",
    "Excel": b"PK\3\4\x14\0[Content_Types].xml",
}


@pytest.mark.parametrize("name", ["t.txt", "t.csv"])
@pytest.mark.parametrize("kind", OTHER_FORMATS)
def test_another_format_is_refused_by_name_whatever_the_file_is_called(tmp_path, kind, name):
    (tmp_path / name).write_bytes(OTHER_FORMATS[kind])
    result = cli("replay", tmp_path / name)
    assert result.status == 1
    assert kind in result.err


def test_an_array_is_read_alike_wherever_its_blocks_are_cut():
    text = json.dumps([*EVENTS[:5], {"a": ']},[{"'}], indent=1)
    for size in (1, 7, 1000):
        blocks = [text[at : at + size] for at in range(0, len(text), size)]
        found = [record for batch in split_values(blocks, "it") for record in batch]
        assert [json.loads(record.value) for record in found] == json.loads(text)


@pytest.mark.parametrize(("end", "cause"), [("", "cut short"), (',\n{"x": }]', "event 3 .*line 2")])
def test_a_broken_array_fails(end, cause):
    with pytest.raises(Exception, match=cause):
        list(split_values(['[{"x": 1}, {"x": 2}' + end], "it"))


def by_class(events):
    return sorted(events, key=lambda event: event["label"])


def in_runs(events, length):
    runs = [by_class(events[at : at + length]) for at in range(0, len(events), length)]
    return [event for run in runs for event in run]


def nearly_sorted(events):
    rng = random.Random(0)
    return [rng.choice(events) if rng.random() < 0.03 else each for each in by_class(events)]


@pytest.mark.parametrize(
    ("order", "is_sorted"),
    [
        (by_class, True),
        (lambda events: by_class(events)[::-1], True),
        (lambda events: in_runs(events, 1100), True),
        (nearly_sorted, True),
        (lambda events: in_runs(events, 200), False),
        (list, False),
    ],
)
def test_sorted_labels_get_no_verdict_and_natural_runs_do(replay, order, is_sorted):
    verdict = replay(order(stream(3000)), "--json").json["verdict"]
    assert ("sorted" in verdict, "clearly better" in verdict) == (is_sorted, not is_sorted)


def test_a_frozen_model_can_be_judged_on_sorted_labels(replay, tmp_path):
    replay(EVENTS, "--save", tmp_path / "model")
    judged = replay(by_class(stream(400, seed=1)), "--load", tmp_path / "model", "--freeze")
    assert "is clearly better" in judged.out


def test_a_model_of_sampled_negatives_is_judged_on_the_whole_stream(replay, tmp_path):
    sampled = [event for at, event in enumerate(stream(8000)) if event["label"] or at % 5 == 0]
    replay(sampled, "--negative-sample-rate", 0.2, "--save", tmp_path / "model")
    frozen = [stream(3000, seed=1), "--load", tmp_path / "model", "--freeze", "--json"]
    report = replay(*frozen, "--negative-sample-rate", 1).json
    assert report["models"][0]["calibration"] == pytest.approx(1, abs=0.06)
    assert report["models"][0]["baseline_log_loss"] == pytest.approx(0.693, abs=0.01)
    assert report["cautions"] == []
    assert "--negative-sample-rate 1" in replay(*frozen).json["cautions"][0]

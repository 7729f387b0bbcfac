import numpy as np
import pytest
from river import compose, linear_model, preprocessing

from stream_logreg.metrics import scores
from stream_logreg.model.timeline import Timeline, margin_of_difference
from tests.harness import cli
from tests.support import log_loss, model_of, stream, write_events

EVENTS = stream(3000)


@pytest.fixture
def file(tmp_path):
    return write_events(tmp_path / "events.jsonl", EVENTS)


def compare(file, *candidates, flags=()):
    named = [word for candidate in candidates for word in ("--candidate", candidate)]
    return cli("replay", file, "--json", *named, *flags).json


def test_each_candidate_is_what_it_would_be_alone(file):
    report = compare(file, "slow:learning-rate=1e-4,no-scale", "auto", "blind:ignore=x,ignore=y")
    assert [model["fingerprint"] for model in report["models"]] == [
        model_of(EVENTS, learning_rate=1e-4, scale=False),
        model_of(EVENTS),
        model_of(EVENTS, ignore=["x", "y"]),
    ]
    assert report["ranking"][0]["name"] == "auto"
    assert all(place["from_best"]["low"] > 0 for place in report["ranking"][1:])
    assert report["verdict"] == "auto has the lowest log loss, and is clearly better than the rest."


def test_two_copies_show_no_difference(file, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("[candidates.a]\nl2 = 0.001\n[candidates.b]\nl2 = 0.001")
    report = cli("replay", file, "--json", "--config", config).json
    assert report["ranking"][1]["from_best"] == {
        "mean": 0,
        "low": 0,
        "high": 0,
        "significant": False,
    }
    assert "not clearly better than b" in cli("replay", file, "--config", config).out


def test_features_that_say_nothing_win_no_praise(file):
    report = cli(
        "replay", file, "--json", *(["--ignore", "x", "--ignore", "y", "--ignore", "colour"])
    ).json
    assert "is not clearly better than predicting the base rate" in report["verdict"]


def test_the_river_candidate_is_rivers_own_pipeline(tmp_path):
    events = [event | {"features": {"x": event["features"]["x"]}} for event in EVENTS]
    model = compose.Pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
    theirs = []
    for event in events:
        theirs.append(event | {"probability": model.predict_proba_one(event["features"])[True]})
        model.learn_one(event["features"], event["label"])
    default, river = compare(write_events(tmp_path / "events", events), "river")["models"]
    assert (default["name"], river["name"], river["fingerprint"]) == ("default", "river", None)
    assert river["log_loss"] == pytest.approx(log_loss(theirs), rel=1e-9)


def test_models_with_different_losses_are_ranked_by_error_rate(file):
    report = compare(file, "a", "b:model=perceptron")
    assert report["ranked_by"] == "error_rate"
    assert report["ranking"][0]["value"] == pytest.approx(1 - report["models"][0]["accuracy"])
    best, rate = report["ranking"][0], report["models"][0]["positive_rate"]
    assert best["value"] - best["from_base_rate"]["mean"] == pytest.approx(min(rate, 1 - rate))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--candidate a:lerning-rate=1", "nearest is learning_rate"),
        ("--candidate a --candidate a", "a new name"),
        ("--candidate a:label=other", "differ in --label"),
        ("--candidate river:l1=1", "does not take --l1"),
        ("--candidate a --save model", "for one model"),
        ("--candidate a:load=m --html m", "overwritten"),
        ("--freeze", "needs --load"),
        ("--from 7d", "range of a topic"),
    ],
)
def test_a_comparison_that_makes_no_sense_is_refused(file, flags, cause):
    result = cli("replay", file, *flags.split())
    assert result.status == 2
    assert cause in result.err


def timeline_of(losses, batch):
    timeline, terms = Timeline(1, len(scores.SUMS)), np.ones((len(losses), 1, len(scores.SUMS)))
    terms[:, 0, scores.LOSS] = losses
    for first in range(0, len(terms), batch):
        timeline.add(terms[first : first + batch])
    return timeline, lambda sums: sums[..., scores.LOSS]


def test_intervals_cover_the_truth_although_neighbours_are_alike():
    rng, covered, naive = np.random.default_rng(0), 0, 0
    for _ in range(400):
        differences = np.repeat(rng.normal(size=200), 50)
        margin = margin_of_difference(
            timeline_of(differences, 999), timeline_of(0 * differences, 999)
        )
        covered += abs(differences.mean()) <= margin
        naive += abs(differences.mean()) <= 1.96 * differences.std() / 100
    assert 0.92 <= covered / 400 <= 0.98
    assert naive / 400 < 0.3


def test_a_timeline_does_not_depend_on_batches():
    losses = np.random.default_rng(0).random(5000)
    first, second = (timeline_of(losses, batch)[0].stretches(20) for batch in (7, 5000))
    assert all(map(np.array_equal, first, second))


def test_slices_add_up_and_need_not_be_features(tmp_path):
    events = [event | {"shop": number % 30} for number, event in enumerate(EVENTS)]
    file = write_events(tmp_path / "events", events)
    flags = ["--slice", "colour", "--slice", "shop", "--slice", "nothing"]
    [model] = cli("replay", file, "--json", *flags).json["models"]
    predictions = cli("run", file, "--listen", "127.0.0.1:0").lines
    for part in model["slices"]["colour"]:
        within = [
            prediction
            for prediction, event in zip(predictions, events, strict=True)
            if event["features"]["colour"] == part["value"]
        ]
        assert (part["labels"], part["log_loss"]) == (len(within), pytest.approx(log_loss(within)))
    assert [part["labels"] for part in model["slices"]["shop"]] == [100] * 20 + [1000]
    assert model["slices"]["nothing"][0]["value"] == "(absent)"


def test_a_late_label_counts_in_its_events_slice(tmp_path):
    waiting = [{"id": n, "time": 1, "shop": n % 2, "features": {}} for n in range(9)]
    file = write_events(
        tmp_path / "late", waiting + [{"id": n, "time": 2, "label": n % 2} for n in range(9)]
    )
    [model] = cli("replay", file, "--json", "--label-window", "1h", "--slice", "shop").json[
        "models"
    ]
    found = [
        (part["value"], part["labels"], part["positive_rate"]) for part in model["slices"]["shop"]
    ]
    assert found == [("0", 5, 0), ("1", 4, 1)]


def test_a_frozen_model_scores_and_learns_nothing(file, tmp_path):
    model = tmp_path / "model"
    cli("replay", file, "--save", model)
    flipped = [e | {"features": e["features"] | {"new": 1}} for e in stream(2000, 1, 3000, True)]
    later = write_events(tmp_path / "later", flipped)
    frozen, thawed = compare(later, f"frozen:load={model},freeze", f"thawed:load={model}")["models"]
    assert (frozen["learned"], frozen["labels"]) == (0, 2000)
    assert frozen["fingerprint"] == model_of(EVENTS)
    assert frozen["accuracy"] < 0.2 < 0.7 < thawed["accuracy"]
    assert frozen["seen_before"] == thawed["seen_before"] == 0


def test_events_that_a_loaded_model_has_learned_are_pointed_out(file, tmp_path):
    model = tmp_path / "model"
    cli("replay", file, "--save", model)
    overlapping = write_events(tmp_path / "overlap", EVENTS[2000:] + stream(1000, 1, 3000))
    result = cli("replay", overlapping, "--load", model, "--json")
    assert result.json["models"][0]["seen_before"] == pytest.approx(1000, rel=0.15)
    assert "had already read" in result.err
    assert "had already read" in cli("run", file, "--load", model, "--listen", "127.0.0.1:0").err


def test_a_loaded_model_is_set_against_the_base_rate_of_what_is_replayed(tmp_path):
    def noise(name, rate):
        rng = np.random.default_rng(0)
        events = [
            {"id": f"{name}{n}", "x": rng.normal(), "label": rng.random() < rate}
            for n in range(3000)
        ]
        return write_events(tmp_path / name, events)

    cli("replay", noise("before", 0.02), "--save", tmp_path / "model")
    report = compare(noise("after", 0.3), f"old:load={tmp_path / 'model'},freeze", "new")
    old, new = report["models"]
    assert old["baseline_log_loss"] == new["baseline_log_loss"] < old["log_loss"]
    assert report["verdict"].startswith("No candidate")


def test_with_several_outputs_one_slice_of_everything_has_the_whole_loss(tmp_path):
    events = [
        event | {"rare": 1 if number % 9 == 0 else None} for number, event in enumerate(EVENTS)
    ]
    flags = ["--label", "label", "--label", "rare", "--slice", "nothing"]
    report = cli("replay", write_events(tmp_path / "events", events), "--json", *flags).json
    [model], [place] = report["models"], report["ranking"]
    assert model["slices"]["nothing"][0]["log_loss"] == pytest.approx(model["log_loss"])
    assert place["value"] == pytest.approx(model["log_loss"])
    assert report["cautions"] == ["--slice nothing matched no field."]


def test_a_candidate_that_diverges_is_named(file):
    result = cli("replay", file, "--candidate", "wild:model=adaline,learning-rate=10,no-scale")
    assert "wild: the weights overflowed" in result.err


def test_a_candidate_reads_no_field_that_the_command_leaves_out_unless_it_says_so(file):
    own = ["more:ignore=y", "all:unset=ignore", "other:unset=ignore=x,ignore=y"]
    flags = [word for each in own for word in ("--candidate", each)]
    report = cli("replay", file, "--json", "--ignore", "x", *flags).json
    expected = [model_of(EVENTS, ignore=each) for each in (["x", "y"], [], ["y"])]
    assert [each["fingerprint"] for each in report["models"]] == expected
    wider = cli("replay", file, "--only", "x", "--candidate", "wide:only=*")
    assert (wider.status, "--unset only" in wider.err) == (2, True)

"""A backtest promises what a live model would get, or says why it cannot."""

import numpy as np
import pandas as pd
import pytest

from stream_logreg.pipeline import Pipeline
from tests.admin.support import changed
from tests.entities.support import LABELLED, LATE, STREAM, loss_of, said
from tests.harness import cli
from tests.join.support import START, in_order
from tests.join.test_join import Run, event, ticks
from tests.store.test_files import restored
from tests.support import settings, stream, write_events

FLAGS = ["--label-window", "12h", "--missing-label", "negative"]
COUNT = 12_000
REPORTED = {each["id"]: each["time"] for each in STREAM if "label" in each}


def history():
    rows = [
        {"id": e["id"], "time": e["time"], **e["features"], "label": e["label"]}
        for e in LABELLED[:COUNT]
    ]
    table = pd.DataFrame(rows)
    return table.assign(Reported=pd.to_datetime(table["id"].map(REPORTED), unit="s"))


def scores_in(path):
    return pd.read_json(path, lines=True)["probability"].tolist()


@pytest.mark.parametrize("form", ["csv", "parquet", "with no ids"])
def test_a_table_with_the_times_of_its_labels_is_scored_as_the_stream_was(tmp_path, form):
    table, path = history(), tmp_path / ("t.parquet" if form == "parquet" else "t.csv")
    table = table.drop(columns="id") if form == "with no ids" else table
    if form == "parquet":
        import duckdb

        duckdb.from_df(table).write_parquet(str(path))
    else:
        table.to_csv(path, index=False)
    flags = [*FLAGS, "--labels-time", "reported", "--predictions", tmp_path / "out"]
    report = cli("replay", path, "--json", *flags).json
    live = said(Pipeline(settings(**LATE)), [e for e in STREAM if e["id"] < COUNT])
    ours = dict(enumerate(scores_in(tmp_path / "out")))
    ours, live = ({n: each[n] for n in range(COUNT // 2, COUNT)} for each in (ours, live))
    assert loss_of(ours) == pytest.approx(loss_of(live), rel=0.02)
    assert report["fields"]["Reported"] == "label time"
    assert "--label-window" not in report["verdict"]


def test_a_score_that_needs_labels_at_once_says_so_and_an_ordinary_one_does_not(tmp_path):
    bursts = write_events(tmp_path / "bursts", LABELLED)
    assert "known at once" in (verdict := cli("replay", bursts, "--json").json["verdict"])
    assert "--label-window" in verdict
    assert "at once" in cli("replay", bursts, "--json", "--label-window", "1d").json["verdict"]
    ordinary = cli("replay", write_events(tmp_path / "plain", stream(5000)), "--json").json
    assert ordinary["verdict"] == "default is clearly better than predicting the base rate."


@pytest.mark.parametrize("has_ids", [True, False])
def test_under_negative_a_label_that_gives_no_time_is_known_only_at_the_close(has_ids):
    """No prediction of the first window can then depend on any label."""
    first = [each | {"id": each["id"] if has_ids else None} for each in LABELLED[:700]]
    flipped = [each | {"label": 1 - each["label"]} for each in first]
    ours, theirs = (Pipeline(settings(entity="card", **LATE)) for _ in range(2))
    assert said(ours, first) == said(theirs, flipped)
    assert not any(each.model.age for each in (ours, theirs))
    tables = (each.model.entities.save().learned["values"].view() for each in (ours, theirs))
    assert np.array_equal(*tables)


def test_under_drop_a_row_is_learned_when_its_label_became_known():
    rows = [
        event("soon", 0, label=1, known=START + 20),
        event("too late", 0, label=1, known=START + 101),
        event("unreadable", 0, label=1, known="yesterday"),
        event("before its event", 0, label=1, known=7),
        event("never", 0, label=0, known=""),
        event("no sooner than negatives", 0, label=1, known=START + 20),
    ]
    runs = [Run([*rows, *ticks(1, end)], labels_time="known") for end in (20, 22, 103)]
    assert [len(each.learned) for each in runs] == [0, 1, 5]
    assert runs[1].learned == [("soon", 1)]
    assert (runs[-1].counts["unmatched"], runs[-1].rejected) == (1, [])


@pytest.mark.parametrize(
    ("flags", "caution"),
    [
        ([*FLAGS, "--labels-time", "reported_at"], "have no time at --labels-time reported_at"),
        (["--label-window", "10m", *FLAGS[2:], "--labels-time", "reported"], "became known after"),
        ([*FLAGS[:2], "--labels-time", "reported"], "give --missing-label negative"),
    ],
)
def test_label_times_that_cannot_be_what_was_meant_are_named(tmp_path, flags, caution):
    history()[:4000].to_csv(tmp_path / "t.csv", index=False)
    report = cli("replay", tmp_path / "t.csv", "--json", *flags).json
    assert any(caution in each for each in report["cautions"])
    assert report["verdict"].startswith("No verdict: --labels-time") == ("negative" in flags)
    assert not (report["models"][0]["calibration"] or 1) > 2


def test_candidates_are_scored_on_the_same_events(tmp_path):
    file = write_events(tmp_path / "in", [each for each in STREAM if each["id"] < 4000])
    cli("replay", file, *FLAGS, "--save", tmp_path / "model")
    others = "waits:no-learn-early", f"grown:load={tmp_path / 'model'}", "new"
    report = cli("replay", file, "--json", *FLAGS, *(f"--candidate={each}" for each in others)).json
    assert len({each["labels"] for each in report["models"]}) == 1


def test_the_path_does_not_follow_a_model_to_a_labels_topic():
    backtested = Pipeline(settings(labels_time="reported", **LATE))
    assert changed(backtested, labels_topic="labels").settings.join.labels_time is None
    assert changed(backtested, l2=0.1).settings.join.labels_time == "reported"


def test_scores_leave_out_what_was_scored_before_anything_was_learned(tmp_path):
    file = write_events(tmp_path / "in", [each for each in STREAM if each["id"] < 4000])
    report = cli("replay", file, "--json", *FLAGS, "--outcomes", tmp_path / "out").json
    outcomes, [model] = pd.read_json(tmp_path / "out", lines=True), report["models"]
    later = outcomes[outcomes["step"] > 0]
    assert (model["learned"], model["labels"]) == (len(outcomes), len(later))
    assert model["blind_guesses"] == len(outcomes) - len(later) > 100
    assert model["log_loss"] == pytest.approx(
        loss_of(dict(zip(later["id"], later["probability"], strict=True)))
    )
    [row] = (each for each in model["thresholds"] if each["in_use"])
    assert row["flagged"] == pytest.approx((later["probability"] > 0.5).mean())
    assert any("left out of the scores" in each for each in report["cautions"])


def test_with_late_labels_the_thresholds_are_of_the_model_as_it_is_now(tmp_path):
    flags = [*FLAGS, "--outcomes", tmp_path / "out"]
    [model] = cli("replay", write_events(tmp_path / "in", STREAM), "--json", *flags).json["models"]
    latest = pd.read_json(tmp_path / "out", lines=True, precise_float=True)[
        -model["threshold_events"] :
    ]
    assert len(latest) / model["labels"] == pytest.approx(0.36, abs=0.04)
    for row in model["thresholds"]:
        hits = latest["label"][latest["probability"] > row["threshold"]]
        expected = hits.mean(), hits.sum() / latest["label"].sum()
        assert (row["precision"], row["recall"]) == pytest.approx(expected)


def test_there_is_no_verdict_if_that_is_all(tmp_path):
    file = write_events(tmp_path / "in", [each for each in STREAM if each["id"] < 1200])
    report = cli("replay", file, "--json", *FLAGS, "--no-learn-early").json
    assert report["verdict"].startswith("No verdict: every event was scored before")


def test_a_model_that_ranks_well_but_is_far_off_the_rate_is_no_success(tmp_path):
    events = stream(20_000)
    cli("replay", write_events(tmp_path / "even", events[:3000]), "--save", tmp_path / "model")
    rare = [each for at, each in enumerate(events[3000:]) if not each["label"] or at % 100 == 0]
    flags = "--json", "--load", tmp_path / "model", "--freeze"
    report = cli("replay", write_events(tmp_path / "rare", rare), *flags).json
    assert report["models"][0]["auc"] > 0.8
    assert "is miscalibrated" in report["verdict"]
    assert "better" not in report["verdict"]


def test_a_model_that_is_given_late_labels_stops_trusting_what_prompt_ones_taught():
    said(prompt := Pipeline(settings()), LABELLED[:25_000])
    rest = [each | {"time": each["time"] + 4 * 86_400 * ("label" in each)} for each in STREAM]
    rest = in_order([each for each in rest if each["id"] >= 25_000])
    late = LATE | {"label_window": "5d"}
    trusting, wary = Pipeline(settings(**late), restored(prompt).model), changed(prompt, **late)
    quick = [lane.follows_latest_labels for lane in wary.model.rule.lanes]
    assert wary.model.coefficients[0, :-1][quick] == pytest.approx([0, 0], abs=0.02)
    assert loss_of(said(wary, rest)) < loss_of(said(trusting, rest))

"""Average precision and the table of thresholds, against scikit-learn on the predictions."""

import json
import random

import numpy as np
import pytest
from sklearn import metrics

from tests.harness import cli
from tests.support import stream, write_events


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    """A file in which 2% are positive, and its events' weights."""
    rng = random.Random(0)
    events = [each for each in stream(8000) if not each["label"] or rng.random() < 0.02]
    for event in events:
        event |= {"weight": rng.uniform(0.5, 2), "other": int(event["features"]["y"] > 7)}
    file = write_events(tmp_path_factory.mktemp("rare") / "events", events)
    return file, np.array([each["weight"] for each in events])


@pytest.mark.parametrize(
    ("flags", "in_use", "rate"),
    [
        ("--threshold 0.123", 0.123, 1),
        ("--negative-sample-rate 0.01", 0.5, 0.01),
        ("--model adaline", 0, 1),
        ("--label label --label other", 0.5, 1),
    ],
)
def test_each_row_holds_exactly_for_its_threshold(rare, tmp_path, flags, in_use, rate):
    report = cli("replay", rare[0], "--json", "--predictions", tmp_path / "out", *flags.split())
    [model], lines = report.json["models"], (tmp_path / "out").read_text().splitlines()
    said = [
        (each["label"], each.get("probability", each.get("score")))
        for each in map(json.loads, lines)
    ]
    for output, figures in model.get("outputs", {None: model}).items():
        labels, scores = np.array([[x[output] if output else x for x in pair] for pair in said]).T
        weights, rows = rare[1] / np.where(labels, 1, rate), figures["thresholds"]
        exact = metrics.average_precision_score(labels, scores, sample_weight=weights)
        # Scores in one bin of the histogram count as tied, and Adaline's lie close together.
        assert figures["average_precision"] == pytest.approx(exact, abs=0.001 if in_use else 0.005)
        assert [row["threshold"] for row in rows if row["in_use"]] == [in_use]
        assert len(rows) > 8
        assert rows[-1]["recall"] >= 0.99
        for row in rows:
            flagged = scores > row["threshold"]
            precision, recall, *_ = metrics.precision_recall_fscore_support(
                labels, flagged, average="binary", sample_weight=weights, zero_division=0
            )
            expected = np.average(flagged, weights=weights), precision, recall
            assert (row["flagged"], row["precision"] or 0, row["recall"]) == pytest.approx(expected)


def test_with_rare_positives_nothing_is_judged_by_accuracy(rare, tmp_path):
    text = cli("replay", rare[0]).out
    assert "accuracy" not in text
    assert all(each in text for each in ("average precision", "Thresholds of default", "in use"))
    assert "accuracy" in cli("replay", write_events(tmp_path / "even", stream(50))).out

    report = cli("replay", rare[0], "--json", "--candidate", "p:model=perceptron").json
    assert report["ranked_by"] == "balanced_error_rate"
    for place in report["ranking"]:
        [model] = (each for each in report["models"] if each["name"] == place["name"])
        rate, recall = model["positive_rate"], model["recall"]
        specificity = (model["accuracy"] - rate * recall) / (1 - rate)
        assert place["value"] == pytest.approx(1 - (recall + specificity) / 2)
        assert place["from_base_rate"]["mean"] == pytest.approx(place["value"] - 0.5)

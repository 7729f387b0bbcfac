"""Under `drop`, positives alone are not learned while the other events get no label."""

import random
from statistics import mean

import pytest

from stream_logreg.pipeline import Pipeline
from stream_logreg.replay.cautions import withheld_cautions
from tests.admin.support import changed
from tests.harness import cli
from tests.join.support import START, Learning, in_order
from tests.support import learn, records, settings, write_events


def reviewed(truths, delay):
    """An event a second. `delay` gives its label's, from its number and truth, or else None."""
    stream = []
    for number, truth in enumerate(truths):
        stream.append({"id": number, "time": START + number, "features": {"ad": "a"}})
        if (seconds := delay(number, truth)) is not None:
            stream.append({"id": number, "time": START + number + seconds, "label": truth})
    return in_order(stream)


def drawn(count, rate):
    rng = random.Random(0)
    return [int(rng.random() < rate) for _ in range(count)]


def dropping(**given):
    return Learning(missing_label="drop", **given)


@pytest.mark.parametrize(("rate", "share"), [(0.03, 1), (0.3, 1), (0.05, 0.3)])
def test_when_negatives_stop_it_scores_on_and_says_why_and_then_resumes(rate, share):
    rng = random.Random(1)

    def delay(number, truth):
        is_reported = truth or not 3000 <= number < 12_000
        return rng.randint(1, 60) if is_reported and rng.random() < share else None

    stream = reviewed(drawn(14_000, rate), delay)
    cut = next(at for at, each in enumerate(stream) if each["id"] == 12_000)
    run = dropping().read(stream[:cut])
    assert mean(run.probabilities[-2000:]) < 2 * rate
    assert "--missing-label" in withheld_cautions(run.pipeline)[0]
    assert run.counts["only_positives"] > 0.8 * 9000 * rate * share

    run.read(stream[cut:])
    assert not withheld_cautions(run.pipeline)
    assert sum(name >= 12_100 for name in run.learned) > 0.9 * 1900 * share
    assert mean(run.probabilities[-1000:]) == pytest.approx(rate, rel=0.4)


@pytest.mark.parametrize("share", [0.0005, 0.005])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_few_negatives_do_not_make_up_for_the_positives(share, is_loaded):
    rng, run = random.Random(1), dropping()
    if is_loaded:
        history = [{"features": {"ad": "a"}, "label": truth} for truth in drawn(3000, 0.05)]
        run.pipeline = changed(learn(history)[0], label_window="600s")

    def delay(number, truth):
        return 30 if truth or (number < 3000 and not is_loaded) or rng.random() < share else None

    run.read(reviewed(drawn(12_000, 0.05), delay))
    assert max(run.probabilities[-3000:]) < 0.1
    assert "--missing-label" in withheld_cautions(run.pipeline)[0]


@pytest.mark.parametrize("share", [1, 0.2])
def test_honest_long_runs_are_learned_as_they_come(share):
    rng, truths = random.Random(0), [number // 1500 % 2 for number in range(6000)]
    stream = reviewed(truths, lambda *_: 30 if rng.random() < share else None)
    run = dropping().read(stream)
    assert list(run.learned) == [each["id"] for each in stream if "label" in each]
    assert min(run.probabilities[1800:3000]) > 0.8


def test_positives_that_outrun_a_batch_of_negatives_are_all_learned():
    stream = reviewed(drawn(2000, 0.2), lambda n, truth: 1 if truth else 500 - n % 500 + 2)
    run = dropping().read(stream)
    assert list(run.learned) == [each["id"] for each in stream if "label" in each]


def test_one_output_stops_and_the_other_learns_on():
    stream = [
        {"id": n, "time": START + n, "features": {}, "click": n % 2, "fraud": truth or None}
        for n, truth in enumerate(drawn(4000, 0.1))
    ]
    pipeline = Pipeline(settings(label_window="100s", label=["click", "fraud"]))
    outcomes = pipeline.step(records([*stream, {"id": "x", "time": START + 4000}])).outcomes()
    assert len(outcomes) > 3800
    assert sum(each.label.get("fraud") == 1 for each in outcomes) < 10


def test_withholding_does_not_depend_on_batches_or_restarts():
    stream = reviewed(drawn(3000, 0.2), lambda n, truth: 9 if truth or n % 1300 < 200 else None)
    whole = dropping(max_pending=400).read(stream)
    dropping(max_pending=400).read(stream, batch=211).assert_same(whole)
    assert whole.counts["only_positives"]


def test_replay_names_the_flag_and_leaves_a_loaded_model_as_it_was(tmp_path):
    history = [{"features": {"ad": "a"}, "label": truth} for truth in drawn(3000, 0.05)]
    cli("replay", write_events(tmp_path / "past", history), "--save", model := tmp_path / "model")
    live = write_events(tmp_path / "live", reviewed(drawn(3000, 0.05), lambda _, y: y or None))
    report = cli("replay", live, "--json", "--load", model, "--label-window", "1d").json
    assert report["models"][0]["learned"] == 3
    assert "--missing-label negative" in " ".join(report["cautions"])

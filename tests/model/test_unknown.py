"""What is unknown counts as average, in a new model and in a stored one."""

import functools
import json
import random

import numpy as np
import pytest
from msgspec import structs
from scipy.special import expit

from stream_logreg import OnlineModel
from stream_logreg.pipeline import Pipeline
from stream_logreg.replay.river_check import TOLERANCE, RiverCheck
from stream_logreg.store import files
from stream_logreg.store.explain import explain, reasons_of
from stream_logreg.store.export import export_weights
from stream_logreg.store.format import Snapshot, state_digest
from tests.admin.support import changed
from tests.model.synthetic import card_payments
from tests.model.test_export import DOCUMENTED
from tests.store.make_fixtures import BURSTS, FORMATS, logits_of
from tests.store.test_files import restored
from tests.store.test_formats import assert_same_logits, expected_of
from tests.support import learn, records, settings

PROBES = [each["features"] for each in card_payments(9, 100)]
UNKNOWNS = [
    {"entry": "wallet"},
    {"entry": None},
    {"entry": "wallet", "currency": "CHF"},
    {"basket": None, "amount": None},
    {"entry": ["chip", "online"]},
    dict.fromkeys(["entry", "currency", "basket", "amount"]),
]
NOTES = ["paid at the till", "card on file", "paid in two parts by card"]
KINDS = {
    "default": {},
    "as given": {"derive": False, "text": "note"},
    "batches": {"batch_size": 8},
    "adaline": {"model": "adaline"},
}


def noted(events):
    rng = random.Random(0)
    for each in events:
        each["features"] |= {
            "note": rng.choice(NOTES),
            "tags": rng.sample("abc", rng.randint(1, 2)),
        }
    return events


@functools.cache
def trained(kind):
    events = noted(card_payments(1, 30_000))
    events[100]["features"]["entry"] = "phone"
    return learn(events, entity="none", **KINDS[kind])[0]


def stored(name):
    return files.load(FORMATS / "2" / f"{name}.model").pipeline


def logits(pipeline, change=None, probes=PROBES):
    unlabelled = records({"features": each | (change or {})} for each in probes)
    return pipeline.step(unlabelled).published.forecasts.logits.ravel()


def moved(pipeline, change, probes=PROBES):
    return abs(logits(pipeline, change, probes).mean() - logits(pipeline, None, probes).mean())


NOTED_PROBES = [each["features"] for each in noted(card_payments(9, 100))]
OF_TEXT = [{"note": None}, {"note": "voucher"}, {"tags": None}, {"tags": ["z"]}]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", [*UNKNOWNS[:4], *OF_TEXT], ids=str)
def test_a_value_that_is_new_or_absent_hardly_moves_the_logit(kind, change):
    assert moved(trained(kind), change, NOTED_PROBES) < (0.03 if kind == "adaline" else 0.4)


@pytest.mark.parametrize("kind", ["default", "as given"])
def test_a_value_that_was_seen_once_long_ago_is_not_left_behind(kind):
    assert moved(trained(kind), {"entry": "phone"}, NOTED_PROBES) < 0.7


@pytest.mark.parametrize("name", BURSTS)
def test_a_stored_model_scores_known_values_as_it_did_and_others_as_average(name):
    pipeline = stored(name)
    assert pipeline.model.table[0, pipeline.model.plan.lanes["weight"]].max() > 15
    assert_same_logits(logits_of(pipeline, card_payments(0, 20)), expected_of("2", name)["logits"])
    assert max(moved(pipeline, change) for change in UNKNOWNS) < 0.5
    pipeline.step(records(card_payments(2, 20_000)))
    assert max(moved(pipeline, change) for change in UNKNOWNS) < 0.5


@pytest.mark.parametrize("name", BURSTS)
def test_a_new_name_starts_from_the_average_and_disturbs_no_other(name):
    pipeline = stored(name)
    before = logits(pipeline)
    pipeline.step(records([{"features": PROBES[0] | {"entry": "wallet"}, "label": 0}] * 2))
    assert logits(pipeline) == pytest.approx(before, abs=0.3)
    assert moved(pipeline, {"entry": "wallet"}) < 0.5


@pytest.mark.parametrize("share", [0.005, 0.2])
@pytest.mark.parametrize("is_new", [False, True])
def test_absence_or_novelty_that_says_something_has_its_own_worth(share, is_new):
    rng, events = random.Random(0), []
    for number in range(20_000):
        is_odd = rng.random() < share
        device = (f"new{number}" if is_new else None) if is_odd else rng.choice("ab")
        label = rng.random() < (0.6 if is_odd else 0.05)
        events.append({"features": {"device": device, "os": rng.choice("xy")}, "label": label})
    probe = {"features": {"device": "other" if is_new else None, "os": "x"}}
    [prediction] = learn(events)[0].step(records([probe])).predictions(0.5)
    assert prediction.probability == pytest.approx(0.6, abs=0.2)


@pytest.mark.parametrize("share", [0.005, 0.4])
@pytest.mark.parametrize("derive", [True, False])
def test_a_new_value_is_average_even_where_absence_says_much(share, derive):
    rng, events = random.Random(0), []
    for _ in range(10_000):
        device = None if rng.random() < share else rng.choice("ab")
        label = rng.random() < (0.05 if device else 0.6)
        events.append({"features": {"device": device, "os": rng.choice("xy")}, "label": label})
    pipeline = learn(events, derive=derive)[0]
    probes = [{"device": each, "os": "x"} for each in ("a", "tv", None, "", [])]
    known, new, *absent = logits(pipeline, probes=probes)
    assert new == pytest.approx(known, abs=0.4)
    assert min(absent) == max(absent) > known + 2

    exported = export_weights(pipeline)
    for x, logit in zip(probes, [known, new, *absent], strict=True):
        assert DOCUMENTED["probability"](exported, x) == pytest.approx(expit(logit), rel=1e-9)
        [said] = reasons_of(pipeline.model, pipeline.parser.flattener.flatten_all([x])[0])
        assert said.intercept == pytest.approx(pipeline.model.served().intercepts[0])
        assert ("device" in dict(map(structs.astuple, said.reasons))) == bool(x["device"])


@pytest.mark.parametrize("absent", [range(8000, 8500), range(0, 30_000, 25)], ids=str)
def test_absence_in_the_past_leaves_no_arbitrary_score(absent):
    events = card_payments(6, 30_000)
    for at in absent:
        del events[at]["features"]["entry"]
    pipeline = learn(events)[0]
    assert moved(pipeline, {"entry": "wallet"}) < 0.4
    assert moved(pipeline, {"entry": None}) < 1.2  # it is learned too, from a few frauds


def test_a_field_that_came_late_counts_as_average_once_it_is_always_there():
    events = card_payments(3, 40_000)
    for each in events[:10_000]:
        del each["features"]["entry"]
    assert moved(learn(events)[0], {"entry": None}) < 0.4


def test_an_unknown_value_is_between_the_known_ones_by_how_common_they_are():
    rng, events = random.Random(0), []
    for _ in range(20_000):
        plan = rng.choice(["free"] * 3 + ["paid"])
        events.append({"plan": plan, "label": rng.random() < {"free": 0.05, "paid": 0.5}[plan]})
    plans = [{"plan": each} for each in ("free", "paid", "trial")]
    free, paid, trial = logits(learn(events)[0], probes=plans)
    assert trial == pytest.approx(0.75 * free + 0.25 * paid, abs=0.35)


@pytest.mark.parametrize("source", ["default", "as given", *BURSTS])
def test_the_export_the_reasons_and_the_api_agree(tmp_path, source):
    pipeline = trained(source) if source in KINDS else stored(source)
    files.save(tmp_path / "model", Snapshot(pipeline))
    model, exported = OnlineModel.load(tmp_path / "model"), export_weights(pipeline)
    for change in [{}, *UNKNOWNS, *OF_TEXT]:
        x = NOTED_PROBES[0] | change
        [logit] = logits(pipeline, probes=[x])
        assert model.score_one(x) == logit
        probability = model.predict_proba_one(x)[True]
        assert DOCUMENTED["probability"](exported, x) == pytest.approx(probability, rel=1e-9)

        reasons = model.reasons_one(x)
        assert model.intercept + sum(reasons.values()) == pytest.approx(logit)
        assert None not in map(x.get, reasons)
        assert all(abs(share) < 1 for field, share in reasons.items() if field != "card")
        terms = explain(pipeline, json.dumps({"features": x}).encode())["terms"]
        assert sum(each["logit"] for each in terms) == pytest.approx(logit)


@pytest.mark.parametrize(
    "other",
    [{"l2": 1e-4}, {"batch_size": 4}, {"derive": False}, {"ignore": "currency"}, {"scale": False}],
    ids=str,
)
def test_it_stays_so_through_a_change(other):
    after = changed(stored("bursts"), **other)
    assert moved(after, {"entry": None, "basket": None}) < 0.5
    assert logits(after).mean() == pytest.approx(logits(stored("bursts")).mean(), abs=0.5)


def test_an_estimate_fills_no_group_that_known_values_lack():
    """Its weights are those of a named optimizer, which has no fills."""
    rng, events = random.Random(0), noted(card_payments(5, 4000, cards=9))
    for each in events:
        each["features"]["basket"] += 0.5 * (rng.random() < 0.01)
        each["features"]["note"] = "none" if rng.random() < 0.01 else each["features"]["note"]
    before = learn(events, optimizer="adagrad", derive=True, entity="none")[0]
    after, known = changed(before, optimizer="auto"), [each["features"] for each in events]
    assert logits(after, probes=known) == pytest.approx(logits(before, probes=known), abs=1e-9)
    assert moved(after, {"entry": None}, known) < moved(before, {"entry": None}, known) / 5


def ragged(count):
    """Fields that are always there for a while, and then lack or bring new values."""
    events = noted(card_payments(4, count, cards=3))
    for at, each in enumerate(events):
        each["label"] = int(at % 3 == 0) if at % 11 else None
        if at > 100 and at % 37 == 0:
            each["features"] |= [*UNKNOWNS, *OF_TEXT, {"entry": f"e{at}"}][at % 11]
    return records(events)


@pytest.mark.parametrize("kind", [*KINDS.values(), {"max_features": 60}], ids=str)
def test_batches_and_restarts_change_nothing(kind):
    stream, whole, pieces = ragged(900), Pipeline(settings(**kind)), Pipeline(settings(**kind))
    expected, found = whole.step(stream).published.forecasts.logits, []
    for first in range(0, len(stream), 17):
        pieces = restored(pieces)
        [said] = reasons_of(
            pieces.model, pieces.parser.parse_to_score([stream[first].value]).events.features[0, 0]
        )
        found.append(pieces.step(stream[first : first + 17]).published.forecasts.logits)
        assert said.intercept + sum(r.share for r in said.reasons) == pytest.approx(found[-1][0, 0])
    assert np.array_equal(np.concatenate(found), expected)
    assert state_digest(pieces) == state_digest(whole)
    assert whole.model.fills.groups["has_fill"].all(axis=1).any()


def test_river_repeats_the_steps_of_events_with_unknown_values():
    pipeline = Pipeline(settings())
    check = RiverCheck(pipeline.model)
    check.add(traces := pipeline.step(ragged(900), "all").published.traces)
    assert any(each.fills.any() and each.inherits.any() for each in traces)
    assert check.largest_difference < TOLERANCE

"""Entities under changes, challengers, rollbacks, replays and exports, and in their own words."""

import json
import random
import re

import msgspec
import pytest

from stream_logreg import OnlineModel
from stream_logreg.admin.inheritance import inherit
from stream_logreg.changes import promoted, with_settings
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from tests.admin.support import challenged, changed, request
from tests.entities.support import (
    FRAUDS,
    LABELLED,
    LATE,
    PAYMENTS,
    SPLIT,
    STREAM,
    events_counted,
    known,
    said,
    served,
    served_logits,
    trained,
)
from tests.harness import Process, Site, cli, wait_for
from tests.model.test_export import DOCUMENTED
from tests.store.make_fixtures import FORMATS
from tests.store.test_files import restored
from tests.support import encoded, fingerprint_of, learn, records, write_events

REST, PROBES = STREAM[SPLIT : SPLIT + 3000], PAYMENTS[-50:]


def saved(tmp_path, pipeline):
    files.save(tmp_path / "model", Snapshot(pipeline))
    return tmp_path / "model"


def test_a_change_of_another_setting_keeps_the_history():
    pipeline = trained()[0]
    after = changed(pipeline, max_features=400_000)
    assert said(after, REST) == said(pipeline, REST)


def test_so_does_one_in_the_first_window():
    pipeline = learn(STREAM[:600], **LATE)[0]
    assert not pipeline.model.step
    assert changed(pipeline, l2=1e-4).model.entities.counts == pipeline.model.entities.counts
    assert pipeline.model.entities.counts["values"] > 200


@pytest.mark.parametrize("given", [{"ignore": "card"}, {"entity": "shop"}], ids=str)
def test_a_field_that_is_left_out_loses_its_history_and_the_others_keep_theirs(given):
    entities = (after := changed(trained()[0], **given)).model.entities
    assert (entities.fields, entities.counts) == (["shop"], {"values": 100, "pairs": 0})
    assert known(after, shop=1007)


def test_a_lower_cap_evicts_at_once():
    assert max(changed(trained()[0], max_entities=200).model.entities.counts.values()) <= 200


@pytest.mark.parametrize(
    "operate",
    [
        lambda live: changed(live, entity="none"),
        lambda live: changed(live, ignore="shop"),
        lambda live: promoted(challenged(live, "c:entity=none"), "c", 0).pipeline,
        lambda live: inherit(learn([], **LATE)[0], live).pipeline,
    ],
    ids=["none", "fewer", "a promotion", "a reset"],
)
def test_the_events_that_wait_keep_what_was_published(operate):
    live, published = trained()
    outcomes = operate(live).step(records(REST)).outcomes()
    earlier = {each.id: each.probability for each in outcomes if each.id in published}
    assert len(earlier) > 700
    assert earlier == pytest.approx({number: published[number] for number in earlier}, rel=1e-12)


def test_a_challenger_starts_from_the_history_and_counts_every_event_in_its_own():
    live = challenged(learn(LABELLED[:3000])[0], "same:max-features=400000", "blind:entity=none")
    live.step(records(LABELLED[3000:4000] + PAYMENTS[4000:5000] + LABELLED[5000:9000]))
    same, blind = (each.standing(live.model) for each in live.challengers.values())
    assert fingerprint_of(live.challengers["same"]) == fingerprint_of(live)
    assert same.value == same.published_value < blind.value


def test_a_rollback_takes_the_history_back_with_the_weights():
    (past, _), (live, _) = trained(), trained()
    said(live, [*REST, {"id": "x", "time": REST[-1]["time"], "features": {"card": "since"}}])
    heir = inherit(restored(past), live, is_earlier=True).pipeline
    assert fingerprint_of(heir) == fingerprint_of(past)
    assert (known(live, card="since"), known(heir, card="since")) == (True, False)


def test_a_stored_model_keeps_none_until_it_is_asked_to():
    stored = files.load(FORMATS / "2" / "bursts.model").pipeline
    asked = changed(stored, entity="auto")
    assert served_logits(asked, PROBES).tolist() == served_logits(stored, PROBES).tolist()
    for each in (stored, asked):
        each.step(records(LABELLED[:300]))
    assert (stored.model.entities, asked.model.entities.fields) == (None, ["card", "shop"])


def test_a_frozen_model_keeps_its_weights_and_its_history_goes_on(tmp_path):
    model, events = saved(tmp_path, trained()[0]), write_events(tmp_path / "rest", STREAM[SPLIT:])
    candidates = ["--candidate", "frozen:freeze", "--candidate", "blind:freeze,entity=none"]
    frozen, blind = cli("replay", events, "--load", model, *candidates, "--json").json["models"]
    assert frozen["log_loss"] < 0.75 * blind["log_loss"]

    pipeline = trained()[0]
    pipeline.model.frozen, before = True, [each.copy() for each in pipeline.model.entities.weights]
    said(pipeline, REST)
    assert all((a == b).all() for a, b in zip(before, pipeline.model.entities.weights, strict=True))


def test_a_later_epoch_starts_with_no_history(tmp_path):
    events = write_events(tmp_path / "events", LABELLED[:600])
    [model] = cli("replay", events, "--epochs", 2, "--save", tmp_path / "m", "--json").json[
        "models"
    ]
    once = learn(LABELLED[:600], entity=model["entities"]["fields"])[0]
    twice = files.load(tmp_path / "m").pipeline
    assert events_counted(twice).tolist() == events_counted(once).tolist()


def test_an_export_scores_as_the_model_does_without_history_and_says_so(tmp_path, caplog):
    exported, plain = cli("export", saved(tmp_path, trained()[0])).json, trained(entity="none")[0]
    assert exported["without_history_of"] == ["card", "shop"]
    assert "holds no history of card, shop" in caplog.text
    later = [each["features"] for each in PAYMENTS[SPLIT::5]]
    probabilities = [DOCUMENTED["probability"](exported, each) for each in later]
    expected = served(plain, [{"features": each} for each in later]).predictions(0.5)
    assert probabilities == pytest.approx([each.probability for each in expected], rel=1e-9)
    assert sum(probabilities) / len(later) == pytest.approx(len(FRAUDS) / len(PAYMENTS), rel=0.5)


def test_reasons_speak_plainly_and_add_up(tmp_path):
    pipeline, x = trained()[0], PAYMENTS[0]["features"]
    burst = ({"id": f"b{n}", "time": REST[0]["time"], "features": x} for n in range(5))
    pipeline.step(records(burst))
    model, large = OnlineModel.load(path := saved(tmp_path, pipeline)), x | {"amount": 900.0}
    reasons = model.reasons_one(large)
    first, second = sorted(list(reasons)[:2])
    assert first == "amount against this card's usual"
    assert re.fullmatch(r"card: [56] events lately", second)
    assert min(reasons[first], reasons[second]) > 0.5
    assert model.intercept + sum(reasons.values()) == pytest.approx(model.score_one(large))
    assert list(model.reasons_one(large, 3)) == list(reasons)[:3]

    report = cli("inspect", path, "--event", json.dumps({"features": large}), "--json").json
    assert sum(each["logit"] for each in report["event"]["terms"]) == pytest.approx(
        model.score_one(large)
    )
    assert report["entities"]["values"] == 400
    shown = cli("inspect", path).out
    assert "history of 400 values of card, shop, with their usual amount" in shown
    assert "amount against this card's usual" in shown


def test_a_name_that_matches_no_field_gets_a_caution(tmp_path):
    events = write_events(tmp_path / "events", LABELLED[:50])
    report = cli("replay", events, "--entity", "crad", "--entity", "shop", "--json").json
    assert [each[:30] for each in report["cautions"]] == ["--entity crad has had no value"]


def test_a_learner_that_is_killed_serve_and_the_audit_agree(kafka, topic):
    site, events = Site(kafka, topic), LABELLED[:1000] + PAYMENTS[1000:1500] + LABELLED[1500:2000]
    site.produce(events[:1100])
    site.learn_all()
    site.produce(events[1100:1200])
    with site.start() as learner, Process("serve", *site.flags, "--reasons", 1) as server:
        site.predictions(1200)
        learner.kill()
        site.produce(events[1200:-1])
        with site.start() as heir:
            heir.await_step(1499)
            assert "keeping a history of: 'card', 'shop'" in heir.log
            assert heir.metric("entities", kind="values") > 300
            wait_for(lambda: server.metric("step") == 1499, "serve")
            answer = json.loads(server.get("/predict", encoded(events[-1]))[1])
            site.produce(events[-1:])
            published = [each["probability"] for each in site.predictions(2000)]
    assert published == [each.probability for each in learn(events)[1]]
    assert answer["probability"] == published[-1]
    assert site.cli("replay", "--audit", "--json").json["records"] == 2000


def test_leaving_out_another_field_keeps_cards_that_seldom_repeat():
    rng = random.Random(0)
    events = [
        {"card": f"c{rng.randrange(20_000)}", "note": "n", "label": n % 2} for n in range(3600)
    ]
    after = changed(learn(events[:3000])[0], ignore="note")
    after.step(records(events[3000:]))
    assert after.model.entities.counts == learn(events)[0].model.entities.counts
    assert after.model.entities.counts["values"] > 1000


def test_nothing_stays_of_a_field_that_is_ignored_though_it_was_named():
    dated = [
        each | {"features": each["features"] | {"born": "1990-01-01", "secret": "2020-01-01"}}
        for each in LABELLED[:300]
    ]
    live = learn(dated, entity=["card", "auto"])[0]
    after, notes = with_settings(live, request(ignore=["card", "secret"]).settings)
    assert "The history of card is dropped." in notes
    assert after.model.entities.fields == ["shop"]
    stored = msgspec.msgpack.encode(after.model.save())
    assert (b"card" in stored, b"secret" in stored) == (False, False)
    assert "log of the days from born to time" in map(str, after.model.vocabulary.names())


def test_a_new_model_counts_the_positives_that_its_predecessor_had_heard_of():
    features = {"card": "c", "shop": 1}
    first = [{"id": 0, "time": 10**9, "features": features}, {"id": 0, "time": 10**9, "label": 1}]
    later = [{"id": n, "time": 10**9 + n, "features": features} for n in range(1, 23)]
    given = {"entity": "card", "label_window": "20s", "missing_label": "negative"}
    heir = inherit(learn([], **given)[0], learn(first, **given)[0]).pipeline
    heir.step(records(later))
    reasons = served(heir, later[:1], 99).published.explanations[0].reasons
    assert "card: 1 positive lately" in [each.field for each in reasons]


def test_a_card_that_is_new_has_one_reason():
    [explanation] = served(trained()[0], [{"features": {"card": "x"}}], 99).published.explanations
    assert [each.field for each in explanation.reasons if "card:" in each.field] == [
        "card: never seen before"
    ]

"""After `forget`, no byte that the product keeps or shows spells the value."""

import random
import struct

import pytest
import zstandard

from stream_logreg.changes import with_challenger
from stream_logreg.config.candidates import config_of
from stream_logreg.events.records import Record
from stream_logreg.forgetting import without_value
from stream_logreg.log.entries import Chunk, decode_entry
from stream_logreg.model.entities.sightings import FieldFinder
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot, encode_snapshot, state_digest
from tests.harness import Process, Site, wait_for
from tests.support import features_of, records, settings

JOIN = {"label_window": "10m", "missing_label": "negative"}
SECRET = "zq81secret"


def payments(value, count=3000, others=lambda n: f"k{n}"):
    rng, events = random.Random(0), []
    for n in range(count):
        card = value if n % 10 == 0 else others(rng.randrange(200))
        fields = {"card": card, "shop": f"s{rng.randrange(30)}", "amount": rng.random()}
        events.append({"id": n, "time": n + 1, "features": fields})
        events += [{"id": n, "time": n + 1, "label": 1}] * (
            rng.random() < 0.1 + 0.6 * (n % 10 == 0)
        )
    return events


def learned(events, **given):
    pipeline = Pipeline(settings(**JOIN | given))
    other = config_of("other", {"cross": ["card:shop"], "derive": False, "categorical": ["shop"]})
    pipeline = with_challenger(pipeline, "other", other, None, 0).pipeline
    pipeline.step(records(events), fields=["card"], in_outcomes=["card"])
    return pipeline


def stored(pipeline):
    return zstandard.decompress(encode_snapshot(Snapshot(pipeline))[42:])


def score(pipeline, **fields):
    parsed = pipeline.parser.parse_to_score(records([{"features": fields}]).values.tolist())
    return pipeline.score(parsed).published.forecasts.logits.item()


@pytest.mark.parametrize(
    ("value", "typed", "given"),
    [
        (SECRET, SECRET, {}),
        (SECRET, SECRET, {"entity": ["card", "shop"], "max_pending": 100}),
        (SECRET, SECRET, {"cross": "card:shop"}),
        (SECRET, SECRET, {"derive": False, "cross": "card:shop"}),
        (SECRET, SECRET, {"ignore": "card"}),
        (f"Ann.{SECRET.upper()}@example.com", f"Ann.{SECRET.upper()}@example.com", {}),
        (f"call {SECRET} now", SECRET, {"text": "card"}),
        (f"call {SECRET} now", SECRET, {"text": "card", "derive": False}),
        (f"call {SECRET}@x.org now", f"*{SECRET}@x.org*", {}),
        (f"https://x.org/u/{SECRET}?a=1", f"*{SECRET}*", {"entity": "card"}),
        (f"{SECRET.upper()}@X.org", f"{SECRET}@x.org", {}),
        ({"number": SECRET}, SECRET, {}),
        (["new", SECRET], SECRET, {}),
        (SECRET * 30, SECRET * 30, {}),
        (f"é{SECRET}", f"e\u0301{SECRET}", {}),
    ],
)
def test_no_model_and_no_waiting_event_spells_it(value, typed, given):
    live = learned(payments(value), **given)
    before = state_digest(live)
    assert SECRET.encode() in stored(live).lower()
    new, counts, other_fields = without_value(live, "card", typed)
    assert SECRET.encode() not in stored(new).lower()
    assert (state_digest(live), other_fields) == (before, [])
    assert 0 < counts["waiting events"] == live.pending - new.pending
    if "max_pending" not in given:
        assert counts["waiting events"] == 60
    new.step(records([each | {"time": each["time"] + 3000} for each in payments("k1", 1000)]))
    assert new.model.step > live.model.step


@pytest.mark.parametrize(
    "value", [4_111_111_111_111, "4111111111111", "+4111111111111", [4_111_111_111_111, 1]]
)
def test_a_number_goes_in_each_of_its_forms(value):
    others = (lambda n: [1000 + n, 1]) if type(value) is list else lambda n: 1000 + n
    live = learned(payments(value, others=others), entity="card")
    forms = b"4111111111111", *(struct.pack(f"{order}d", 4111111111111) for order in "<>")
    assert any(each in stored(live) for each in forms)
    new = without_value(live, "card", value if type(value) is str else "4111111111111").pipeline
    assert not any(each in stored(new) for each in forms)


def test_it_is_scored_as_a_stranger_and_others_as_before():
    live = learned(payments(SECRET), entity=["card", "shop"], max_pending=300)
    [[key]] = FieldFinder(["card"]).read([features_of({"card": SECRET})])[0]
    new, counts, _ = without_value(live, "features.card", SECRET)
    assert key.tobytes() in stored(live)
    assert key.tobytes() not in stored(new)
    assert counts["histories"] >= 1 + 30
    assert score(new, card=SECRET, shop="s1") == score(new, card="stranger", shop="s1")
    assert score(live, card=SECRET, shop="s1") > score(new, card=SECRET, shop="s1") + 0.5
    assert score(new, card="k7", shop="s1") == pytest.approx(score(live, card="k7", shop="s1"))


def test_another_field_with_the_value_is_named_and_a_pattern_takes_all():
    live = learned([*payments(SECRET), {"id": "x", "time": 3000, "features": {"payee": SECRET}}])
    assert without_value(live, "card", SECRET).remaining == ["payee"]
    assert SECRET.encode() not in stored(without_value(live, "*", SECRET).pipeline)


@pytest.mark.parametrize("value", [f"https://x.org/u/{SECRET}", f"{SECRET} Jones", {SECRET: 1}])
def test_inside_a_longer_value_or_a_name_it_is_named_and_its_events_wait_on(value):
    live = learned(payments(value))
    new, _, remaining = without_value(live, "card", SECRET)
    assert new.pending == live.pending
    assert remaining == [f"card.{SECRET}" if type(value) is dict else "card"]


@pytest.mark.parametrize("who", ["u7x", "neverseen"])
def test_words_that_others_share_stay(who):
    rng, pipeline = random.Random(0), Pipeline(settings())
    domains = rng.choices(["tempmail.io", "web.de"], k=2000)
    domains[7] = "tempmail.io"
    events = [
        {"features": {"email": f"u{n}x@{each}"}, "label": rng.random() < 0.1 + 0.7 * ("t" in each)}
        for n, each in enumerate(domains)
    ]
    pipeline.step(records(events))
    new = without_value(pipeline, "email", f"{who}@tempmail.io").pipeline
    assert who.encode() not in stored(new)
    before, after = (score(each, email="bob@tempmail.io") for each in (pipeline, new))
    assert after == pytest.approx(before)
    assert before > 0.5


def test_an_id_takes_its_event_and_its_early_label():
    live = learned([*payments("k1", 100), {"id": SECRET, "time": 100, "label": 1}])
    new, counts, _ = without_value(live, "id", SECRET)
    assert (SECRET.encode() in stored(new), +counts) == (False, {"early labels": 1})
    assert without_value(live, "id", "99").counts["waiting events"] == 1


def test_the_id_of_an_event_that_was_learned_within_its_window_goes_too():
    event = {"id": SECRET, "time": 100, "features": {"card": "k1"}}
    live = learned([event, {"id": SECRET, "time": 101, "label": 0}], missing_label="drop")
    new, counts, _ = without_value(live, "id", SECRET)
    assert (SECRET.encode() in stored(live), SECRET.encode() in stored(new)) == (True, False)
    assert +counts == {"ids of learned events": 1}


def bodies_of(values):
    """Of a state topic's records, with its snapshots and commits decompressed."""
    bodies, sealed = [], []
    for value in values:
        entry = decode_entry(Record("", 0, 0, None, None, value))
        if isinstance(entry, Chunk):
            sealed[:] = [*sealed[: entry.index], bytes(entry.data)]
        elif getattr(entry, "chunks", 0):
            bodies.append(zstandard.decompress(b"".join(sealed)[42:]))
        bodies.append(value)
    return b"".join(bodies)


def bodies_in(site):
    return bodies_of(each.value() for each in site.consume(f"{site.topic}.state"))


def test_a_live_model_forgets_while_it_runs(kafka, topic, client, tmp_path):
    site, events = Site(kafka, topic, client), payments(SECRET)
    flags = ["--label-window", "10m", "--missing-label", "negative", "--entity", "card"]
    flags += ["--slice", "card", "--carry", "card", "--outcomes-topic", f"{topic}.outcomes"]
    site.learn_all(*flags)
    site.produce(events)
    with (
        site.start(*flags, "--candidate", "plain:no-derive") as learner,
        Process("serve", *site.flags) as server,
    ):
        wait_for(lambda: learner.metric("events_total") == len(events), "the events")
        before = site.inspect()
        assert SECRET in learner.get("/metrics")[1]
        assert SECRET.encode() in bodies_in(site)
        slips = [site.cli("forget", each) for each in (f"crad={SECRET}", f"card={SECRET}x")]
        assert [(each.status, "nothing was changed" in each.err) for each in slips] == [
            (2, True)
        ] * 2
        assert "inside a value of: 'card'" in slips[0].err
        assert site.inspect("--at", 1)["step"] <= 1

        result = site.cli("forget", f"card={SECRET}")
        assert result.status == 0, result.err
        assert result.out.index("cannot be undone") < result.out.index("waiting events (60)")
        again = site.cli("forget", f"card={SECRET}", "--trim-anyway")
        assert (again.status, "only its earlier states" in again.out) == (0, True)
        assert "begins with a `forget`" in site.cli("replay", "--audit").out
        more = [
            each | {"time": each["time"] + 3000, "id": -each["id"] - 1}
            for each in payments("k1", 900)
        ]
        site.produce(more)
        wait_for(lambda: learner.metric("events_total") == len(events + more), "more events")
        server.await_step(learner.metric("step"))
        assert (
            learner.metric("state_differences_total")
            == server.metric("state_differences_total")
            == 0
        )
        shown = [learner.get("/metrics")[1], learner.log, server.log, result.out]

    assert site.inspect("--save", tmp_path / "model")["changes"][-1]["kind"] == "forget"
    shown += [site.cli("export", "--candidate", name).out for name in ("default", "plain")]
    assert all(shown)
    assert SECRET not in "".join(shown)
    assert SECRET.encode() not in bodies_in(site) + zstandard.decompress(
        (tmp_path / "model").read_bytes()[42:]
    )
    assert site.cli("replay", "--audit").status == 0
    assert "holds no such state" in site.cli("rollback", "--to", f"commit:{before['commit']}").err

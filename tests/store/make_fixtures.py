"""Writes the present format's fixtures, once: `python -m tests.store.make_fixtures`."""

import json
from dataclasses import replace
from pathlib import Path

import msgspec

from stream_logreg import OnlineModel
from stream_logreg.admin.change import change, promote
from stream_logreg.admin.forget import forget
from stream_logreg.events.notes import SERVED_HEADER, Served
from stream_logreg.events.predictions import encode_json
from stream_logreg.store import files
from stream_logreg.store.format import FORMAT_VERSION, Snapshot, fingerprint
from tests.admin.support import request
from tests.log.support import ADDRESS, STATE, learn, memory_kafka, state_log
from tests.model.synthetic import card_fraud, card_payments
from tests.support import encoded, records, settings, stream
from tests.support import learn as learn_alone

FORMATS = Path(__file__).parent / "formats"
START_S = 1_700_000_000
PROBE = {"x": 0.5, "y": 4.0, "colour": "red", "shop": "s3"}
MODELS = {
    "default": {},
    "ftrl": {"optimizer": "ftrl", "l1": 0.1, "max_features": 8, "cross": "colour:shop"},
    "join": {"label_window": "20s", "missing_label": "negative", "batch_size": 7},
    "outputs": {"model": "adaline", "label": ["label", "other"]},
}
# Models that an operator has changed and challenged. Format 1 had no such thing.
OPERATED = {
    "derived": {"ignore": "email", "cross": "colour:size"},
    "dropping": {"ignore": "email", "label_window": "40m"},
    "waiting": {"ignore": "email", "label_window": "40m", "missing_label": "negative"},
}
CHALLENGERS = ["blind:ignore=email,ignore=note", "plain:no-derive", "small:max-features=60"]
STAGE_EVENTS, STAGES = 300, 4
# Model files only, from a stream on which the intercept drifts far from the base rate.
BURSTS = {"bursts": {}, "bursts_as_given": {"derive": False}}
# What format 3 added: entities, early learning, a full join, recorded events and a `forget`.
FRAUD = {"label_window": "10h", "missing_label": "negative", "max_pending": 300}
FRAUD |= {"entity": ["card", "shop"]}
FRAUD_JOB = {"address": replace(ADDRESS, outcomes_topic="outcomes"), "carry": ("amount",)}


def events(first, count):
    made = stream(count, first, first)
    for at, event in enumerate(made, first):
        event["features"]["shop"] = f"s{at % 9}"
        event |= {"time": START_S + at, "other": at % 2}
    return made


def raw_events(first, count):
    """One a minute, with every kind of reading. The label hangs on a cross."""
    made = stream(count, first, first)
    for at, event in enumerate(made, first):
        shop, colour = at % 2, event["features"]["colour"]
        event["features"] |= {
            "x": round(event["features"]["x"], 1),
            "y": round(event["features"]["y"]),
            "shop": f"s{shop}",
            "size": ["small", "large"][at % 7 < 3],
            "note": ["Left at the door", "gift, wrapped", "call first"][at % 3],
            "tags": ["new", "mobile"][: at % 3],
            "email": f"u{at}@example.com",
        }
        label = event["label"] if at % 5 == 0 else int((colour == "red") == shop)
        event |= {"time": START_S + 60 * at, "label": label}
    return made


def stage(name, number):
    """The records that an operated model reads between two commands."""
    made = raw_events(number * STAGE_EVENTS, STAGE_EVENTS)
    if "label_window" not in OPERATED[name]:
        return made
    is_reported = [1] if "missing_label" in OPERATED[name] else [0, 1]
    labels = [
        {"id": each["id"], "time": each["time"] + 600, "label": each["label"]}
        for each in made
        if each["label"] in is_reported
    ]
    unlabelled = [each | {"label": None} for each in made]
    # The last events are left waiting, and one label waits for its event.
    early = {"id": f"e{(number + 1) * STAGE_EVENTS}", "time": made[-1]["time"], "label": 1}
    in_time = [each for each in labels if each["time"] < made[-1]["time"]]
    return [*sorted(unlabelled + in_time, key=lambda each: each["time"]), early]


def summary(pipeline):
    """What must come out of a stored state as it went in."""
    named = {pipeline.name: pipeline.model} | {n: c.model for n, c in pipeline.challengers.items()}
    join = pipeline.join and pipeline.join.save()
    waiting = zip(join.waiting.id_texts, join.waiting.labels, strict=True) if join else ()
    return {
        "settings": pipeline.settings.describe(),
        "step": pipeline.step_count,
        "features": {name: len(model.vocabulary) for name, model in named.items()},
        "waiting": {name: own.tolist() if max(own >= 0) else None for name, own in waiting},
        "early": join.early.id_texts if join else [],
        "changes": [[each.kind, each.step, each.text] for each in pipeline.changes],
        "challengers": {
            name: [each.settings.describe(), each.timeline.count]
            for name, each in pipeline.challengers.items()
        },
    }


def logits_of(pipeline, probes):
    """Of each model, for events that are only scored."""
    logits = {}
    named = {pipeline.name: (pipeline.settings, pipeline.model)}
    named |= {name: (each.settings, each.model) for name, each in pipeline.challengers.items()}
    for name, (own, model) in named.items():
        alone = type(pipeline)(own, model)
        parsed = alone.parser.parse_to_score([each.value for each in records(probes)])
        logits[name] = alone.score(parsed).published.forecasts.logits.ravel().tolist()
    return logits


def operate(name):
    """The log ends in a kill, so its last commits hold events and no snapshot."""
    kafka, given = memory_kafka(), settings(**OPERATED[name])
    commands = [
        lambda log: change(log, request(candidate=CHALLENGERS)),
        lambda log: change(log, request(l2=0.001)),
        lambda log: promote(log, "blind"),
    ]
    for number, command in enumerate(commands):
        learn(kafka, stage(name, number), given)
        command(state_log(kafka))
    return kafka, learn(kafka, stage(name, STAGES - 1), given, killed=True)


def fraud_records():
    """Each payment has been scored by `serve --record`."""

    def headers(event):
        served = Served(
            "events", "default", "logistic", event["id"], 1000 * event["time"], 0, [-3.0]
        )
        return [(SERVED_HEADER, encode_json(served))] if "features" in event else None

    return [(0, None, encoded(each), headers(each)) for each in card_fraud(0, 3000)]


def fraud_model():
    """Its log ends in a kill too."""
    kafka, messages = memory_kafka(), fraud_records()
    kafka.append("events", messages[:2000])
    learn(kafka, [], settings(**FRAUD), **FRAUD_JOB)
    forget(state_log(kafka), "card", "c7")
    kafka.append("events", messages[2000:2500])
    return kafka, learn(kafka, [], settings(**FRAUD), killed=True, **FRAUD_JOB)


def fraud_summary(pipeline):
    """What must come out of it as it went in."""
    waiting = pipeline.join.entries()
    return summary(pipeline) | {
        "fingerprint": fingerprint(pipeline.model),
        "entities": pipeline.model.entities.counts,
        "learned early": pipeline.model.age - pipeline.model.step,
        "stands for": waiting.stands_for.tolist(),
        "notes": [[each.decode() for each in notes] for notes in waiting.notes[:20].tolist()],
        "recorded": len(pipeline.recorded),
    }


def write(folder, name, kafka, pipeline):
    files.save(folder / f"{name}.model", Snapshot(pipeline))
    log = [record.value for record in kafka.committed(STATE.topic)]
    (folder / f"{name}.log").write_bytes(msgspec.msgpack.encode(log))


def main():
    folder, expected = FORMATS / str(FORMAT_VERSION), {}
    folder.mkdir()
    for name, given in MODELS.items():
        kafka = memory_kafka()
        for first in (0, 30):
            pipeline = learn(kafka, events(first, 30), settings(**given))
        write(folder, name, kafka, pipeline)
        model = OnlineModel.load(folder / f"{name}.model")
        pending = pipeline.pending
        expected[name] = {"step": model.step, "pending": pending, "score": model.score_one(PROBE)}
        # An event that it has learned, so none of its values is new.
        expected[name]["logits"] = logits_of(pipeline, events(30, 5))
    for name in OPERATED:
        kafka, pipeline = operate(name)
        write(folder, name, kafka, pipeline)
        known = raw_events((STAGES - 1) * STAGE_EVENTS, 20)
        expected[name] = {"summary": summary(pipeline), "logits": logits_of(pipeline, known)}
        expected[name]["fingerprint"] = fingerprint(pipeline.model)
    for name, given in BURSTS.items():
        pipeline = learn_alone(card_payments(0, 40_000), **given)[0]
        files.save(folder / f"{name}.model", Snapshot(pipeline))
        expected[name] = {"logits": logits_of(pipeline, card_payments(0, 20))}
    kafka, pipeline = fraud_model()
    write(folder, "fraud", kafka, pipeline)
    probes = [each for each in card_fraud(0, 20) if "features" in each]
    expected["fraud"] = {"summary": fraud_summary(pipeline), "logits": logits_of(pipeline, probes)}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()

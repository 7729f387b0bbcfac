"""What people run today, written with care: batched reads, tuned clients, no transactions.

python -m benchmarks.peers CLIENT MODEL BROKERS TOPIC COUNT
python -m benchmarks.peers file river FILE
"""

import gc
import json
import math
import re
import sys
from collections import deque
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson

# From an event's bytes to its prediction's.
Step = Callable[[bytes], bytes | None]
Learner = Callable[[dict[str, Any], int], float]
WORD = re.compile(r"\w+")


def river_model(features: dict[str, Any]) -> Any:
    from river import linear_model, preprocessing

    model = linear_model.LogisticRegression()
    return model if is_categorical(features) else preprocessing.StandardScaler() | model


def river_features(features: dict[str, Any]) -> dict[str, Any]:
    """river's OneHotEncoder would emit a zero for every category that it has ever seen."""
    if is_categorical(features):
        return {f"{name}={value}": 1 for name, value in features.items()}
    return features


def is_categorical(features: dict[str, Any]) -> bool:
    return "c0" in features


def river_learner() -> Learner:
    models = {kind: river_model({"c0": ""} if kind else {}) for kind in (False, True)}

    def learn(features: dict[str, Any], label: int) -> float:
        model, x = models[is_categorical(features)], river_features(features)
        probability: float = model.predict_proba_one(x)[True]
        model.learn_one(x, label)
        return probability

    return learn


WABBIT_FLAGS = "--loss_function logistic --link logistic --bit_precision 22 --quiet"


def wabbit_line(features: dict[str, Any], label: int) -> str:
    mark = "=" if is_categorical(features) else ":"
    return f"{2 * label - 1} | " + " ".join([f"{k}{mark}{v}" for k, v in features.items()])


def wabbit_learner() -> Learner:
    from vowpalwabbit import Workspace

    workspace = Workspace(WABBIT_FLAGS)

    def learn(features: dict[str, Any], label: int) -> float:
        # One pass gives the prediction and the update.
        example = workspace.parse(wabbit_line(features, label))
        workspace.learn(example)
        probability: float = example.get_simplelabel_prediction()
        workspace.finish_example(example)
        return probability

    return learn


def order_features(order: dict[str, Any], at: datetime) -> dict[str, float]:
    """What we derive from an order, but for the crosses."""
    customer, device = order["customer"], order["device"]
    x = {"verified": float(customer["verified"]), f"age={customer['age_days']}": 1.0}
    for name, value in (("amount", order["amount"]), ("age", customer["age_days"])):
        x[name] = math.log1p(value)
        x[f"{name} bin {math.floor(2 * math.log2(value)) if value else None}"] = 1.0
    x[f"currency={order['currency']}"] = x[f"country={customer['country']}"] = 1.0
    x[f"os={device['os']}"] = x[f"city={device['geo']['city']}"] = 1.0
    x[f"hour={at.hour}"] = x[f"weekday={at.weekday()}"] = x[f"month={at.month}"] = 1.0
    for field, text in (("note", order["note"]), ("city", device["geo"]["city"])):
        for word in WORD.findall(text.lower()):
            x[f"{field} has {word}"] = 1.0
    return x


class PaymentHistory:
    """What we keep of each card and shop, and of each pair of them, in dicts."""

    HALF_LIVES_S = (600, 3600 * 3, 3600 * 48)

    def __init__(self) -> None:
        self._entities: dict[tuple[str, str], list[float]] = {}
        self._pairs: dict[tuple[str, str], list[float]] = {}

    def features(self, payment: dict[str, Any], now_s: float) -> dict[str, float]:
        size = math.log1p(payment["amount"])
        x = {"amount": size, f"amount bin {int(2 * size)}": 1.0}
        x[f"entry={payment['entry']}"] = x[f"card={payment['card']}"] = 1.0
        x[f"shop={payment['shop']}"] = x[f"hour={int(now_s) // 3600 % 24}"] = 1.0
        for field in ("card", "shop"):
            key = field, payment[field]
            if (own := self._entities.get(key)) is None:
                own = self._entities[key] = [now_s, 0, 0, 0, size, 0, 0]
                x[f"new {field}"] = 1.0
            gap_s, own[0] = now_s - own[0], now_s
            readings = {"gap": math.log1p(gap_s), "excess": size - own[4]}
            readings["rate"] = math.log((own[5] + 0.02) / (own[6] + 2)) + 4.6
            for place, half_life_s in enumerate(self.HALF_LIVES_S, 1):
                count = own[place] * 0.5 ** (gap_s / half_life_s)
                readings[f"count {place}"], own[place] = math.log1p(count), count + 1
            own[4] += (size - own[4]) / 16
            for name, value in readings.items():
                x[f"{field} {name}"], x[f"{field} {name} bin {math.floor(value)}"] = value, 1.0
        pair = self._pairs.setdefault((payment["card"], payment["shop"]), [now_s, 0])
        x["pair gap"], x["pair count"] = math.log1p(now_s - pair[0]), math.log1p(pair[1])
        pair[:] = now_s, pair[1] + 1
        return x

    def count_label(self, payment: dict[str, Any], label: bool) -> None:
        for field in ("card", "shop"):
            own = self._entities[field, payment[field]]
            own[5], own[6] = 0.98 * own[5] + label, 0.98 * own[6] + 1


def payment_step(loads: Any, dumps: Any) -> Step:
    """As `order_step`. A fraud counts in the history when it is reported."""
    from river import linear_model

    model, history = linear_model.LogisticRegression(), PaymentHistory()
    waiting: dict[str, list[Any]] = {}
    deadlines: deque[tuple[float, str]] = deque()

    def step(value: bytes) -> bytes | None:
        event = loads(value)
        now_s = event["time"] / 1000
        while deadlines and deadlines[0][0] < now_s:
            payment, x, label = waiting.pop(deadlines.popleft()[1])
            model.learn_one(x, label)
            if not label:
                history.count_label(payment, False)
        if "features" not in event:
            if own := waiting.get(event["id"]):
                own[2] = True
                history.count_label(own[0], True)
            return None
        x = history.features(event["features"], now_s)
        waiting[event["id"]] = [event["features"], x, False]
        deadlines.append((now_s + 3600, event["id"]))
        probability = model.predict_proba_one(x)[True]
        answer = {"id": event["id"], "probability": probability, "prediction": probability > 0.5}
        return dumps(answer)  # type: ignore[no-any-return]

    return step


def order_step(loads: Any, dumps: Any) -> Step:
    """Orders wait in a dict, and are learned when their hour is over. A label has no answer."""
    from river import linear_model

    model = linear_model.LogisticRegression()
    waiting: dict[str, list[Any]] = {}
    deadlines: deque[tuple[float, str]] = deque()

    def step(value: bytes) -> bytes | None:
        event = loads(value)
        order_id, at = event["meta"]["id"], datetime.fromisoformat(event["meta"]["at"])
        now_s = at.timestamp()
        while deadlines and deadlines[0][0] < now_s:
            model.learn_one(*waiting.pop(deadlines.popleft()[1]))
        if "order" not in event:
            if order_id in waiting:
                waiting[order_id][1] = True
            return None
        x = order_features(event["order"], at)
        waiting[order_id] = [x, False]
        deadlines.append((now_s + 3600, order_id))
        probability = model.predict_proba_one(x)[True]
        answer = {"id": order_id, "probability": probability, "prediction": probability > 0.5}
        return dumps(answer)  # type: ignore[no-any-return]

    return step


def step_of(model: str, client: str) -> Step | None:
    if model == "nothing":
        return None
    loads: Any = orjson.loads if client == "librdkafka" else json.loads
    dumps: Any = orjson.dumps if client == "librdkafka" else lambda x: json.dumps(x).encode()
    if model in ("orders", "payments"):
        return (order_step if model == "orders" else payment_step)(loads, dumps)
    learn = river_learner() if model == "river" else wabbit_learner()

    def step(value: bytes) -> bytes:
        event = loads(value)
        probability = learn(event["features"], event["label"])
        answer = {"id": event["id"], "probability": probability, "prediction": probability > 0.5}
        return dumps(answer)  # type: ignore[no-any-return]

    return step


def with_librdkafka(step: Step | None, brokers: str, topic: str, count: int) -> None:
    from confluent_kafka import Consumer, Producer, TopicPartition

    common = {"bootstrap.servers": brokers}
    consumer = Consumer(common | {"group.id": "peer", "fetch.queue.backoff.ms": 10})
    producer = Producer(common | {"linger.ms": 20, "compression.type": "lz4", "acks": "all"})
    partitions = consumer.list_topics(topic).topics[topic].partitions
    consumer.assign([TopicPartition(topic, number, 0) for number in partitions])
    produce, out = producer.produce, f"{topic}.peer"
    while count > 0:
        messages: list[Any] = consumer.consume(min(count, 5000), 0.1)
        for message in messages:
            if value := step(message.value()) if step else message.value():
                produce(out, value, message.key())
        producer.poll(0)
        while len(producer) > 50_000:
            producer.poll(0.01)
        count -= len(messages)
    producer.flush()
    consumer.close()


def with_kafka_python(step: Step | None, brokers: str, topic: str, count: int) -> None:
    from kafka import KafkaConsumer, KafkaProducer, TopicPartition

    consumer = KafkaConsumer(
        bootstrap_servers=brokers, max_poll_records=5000, auto_offset_reset="earliest"
    )
    producer = KafkaProducer(
        bootstrap_servers=brokers, linger_ms=20, batch_size=2**19, compression_type="lz4"
    )
    consumer.assign([TopicPartition(topic, each) for each in consumer.partitions_for_topic(topic)])
    send, out = producer.send, f"{topic}.peer"
    while count > 0:
        for partition, records in consumer.poll(100).items():
            for record in records:
                if value := step(record.value) if step else record.value:
                    send(out, value, record.key, partition=partition.partition)
            count -= len(records)
        producer.flush()
    consumer.close()
    producer.close()


def validate_progressively(path: Path) -> None:
    from river import evaluate, metrics

    with path.open("rb") as lines:
        model = river_model({"c0": ""} if b'"c0"' in lines.peek() else {})
        stream = ((river_features(e["features"]), e["label"]) for e in map(orjson.loads, lines))
        evaluate.progressive_val_score(stream, model, metrics.LogLoss())


def main(client: str, model: str, *where: str) -> None:
    gc.set_threshold(100_000)  # as we do
    if client == "file":
        validate_progressively(Path(where[0]))
    else:
        run = with_librdkafka if client == "librdkafka" else with_kafka_python
        run(step_of(model, client), where[0], where[1], int(where[2]))


if __name__ == "__main__":
    main(*sys.argv[1:])

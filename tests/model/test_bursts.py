"""A burst of odd events does no lasting harm."""

import random

import numpy as np
import pytest

from stream_logreg.pipeline import Pipeline
from tests.features.test_derived import drawn
from tests.store.test_files import restored
from tests.support import learn, records, settings, stream


def loss(events, first, pipeline=None, **given):
    """Unweighted, from this event on."""
    result = (pipeline or Pipeline(settings(**given))).step(records(events))
    signs, logits = 1 - 2 * result.batch.labels, result.published.forecasts.logits
    return np.logaddexp(0, signs * logits)[first:].mean()


def weighted(events, weight_of):
    return [each | {"weight": weight_of(at, each["label"])} for at, each in enumerate(events)]


# The concept turns after the burst, so a model that has stopped learning shows.
TURNING = stream(6000) + stream(6000, seed=1, flipped=True)


@pytest.mark.parametrize(
    ("first", "count", "weight"),
    [(2000, 200, 1e9), (0, 200, 1e9), (30, 100, 1e5), (2000, 2500, 1e4), (2000, 2500, 1e-6)],
)
def test_wrong_weights_leave_the_model_able_to_learn(first, count, weight):
    odd = weighted(TURNING, lambda at, _: weight if first <= at < first + count else 1)
    assert loss(odd, 7000) < 1.02 * loss(TURNING, 7000)


def test_weights_count_again_after_their_unit_has_changed():
    rng = random.Random(0)
    events = [{"features": {"x": "a"}, "label": rng.randrange(2)} for _ in range(20_000)]
    events = weighted(events, lambda at, label: (1 + 2 * label) * (1 if at < 500 else 1e4))
    assert learn(events)[1][-1].probability == pytest.approx(0.75, abs=0.03)


def test_rare_heavy_positives_keep_their_weight():
    rng = random.Random(0)
    events = [{"features": {"x": "a"}, "label": int(rng.random() < 0.002)} for _ in range(40_000)]
    totals = learn(weighted(events, lambda _, label: 1 + 99 * label))[0].model.parameters.totals
    positives = sum(each["label"] for each in events)
    assert totals[0, :2] == pytest.approx([100 * positives, 40_000 - positives], rel=0.02)


def shops(rng, _):
    shop = rng.randrange(300)
    return {"shop": f"s{shop}", "os": rng.choice("ab"), "n": rng.gauss(0, 1)}, shop % 5 - 2


FLOODS = {
    "words": lambda rng: {"note": " ".join(f"{rng.getrandbits(16):x}z" for _ in range(400))},
    "tokens": lambda rng: {"tags": [f"t{rng.getrandbits(30)}" for _ in range(800)]},
    "fields": lambda rng: {f"f{rng.getrandbits(30)}": 1.5 for _ in range(300)},
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_of_new_names_evicts_none_that_matter(flood):
    rng, pipeline = random.Random(0), learn(drawn(9000, shops), max_features=20_000)[0]
    later, twin = drawn(300, shops, seed=1), restored(pipeline)
    events = [{"features": FLOODS[flood](rng), "label": rng.random() < 0.3} for _ in range(400)]
    pipeline.step(records(events))
    assert all(pipeline.model.vocabulary.slot("shop", f"s{shop}") >= 0 for shop in range(300))
    assert loss(later, 0, pipeline) < 1.03 * loss(later, 0, twin)


@pytest.mark.parametrize(
    "steady",
    [
        lambda rng: rng.uniform(0, 100),
        lambda rng: rng.gauss(200, 5),
        lambda rng: rng.gauss(0, 1),
        lambda rng: min(200, rng.uniform(0, 500)),
    ],
    ids=["over its range", "at its top", "in another unit", "mostly at a cap"],
)
@pytest.mark.parametrize("sign", [1, -1], ids=["rose", "fell"])
def test_a_number_that_has_stopped_rising_is_a_size_again(steady, sign):
    rng = random.Random(0)
    values = np.array([steady(rng) for _ in range(6000)])
    sizes = (values - values.mean()) / values.std()
    rising = drawn(10_000, lambda _, at: ({"x": sign * at / 50}, 0))
    events = rising + drawn(6000, lambda _, at: ({"x": sign * values[at]}, 2 * sizes[at]))
    assert loss(events, 14_000) < 1.03 * loss(events[10_000:], 4000)

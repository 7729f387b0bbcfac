"""What a model keeps under other settings."""

import math
import random

import numpy as np
import pytest

from stream_logreg import changes
from stream_logreg.errors import SettingError
from stream_logreg.store.format import state_digest
from tests.admin.support import challenged, changed, request
from tests.store.test_files import restored
from tests.support import learn, records, stream

KINDS = [{}, {"derive": False}, {"learning_rate": 0.02}, {"optimizer": "adagrad"}]
KINDS += [{"optimizer": "ftrl", "l1": 0.01}, {"batch_size": 8}]


def with_noise(count):
    """Positives are rare, so a field that says nothing holds much of the intercept."""
    rng, events = random.Random(1), []
    for _ in range(count):
        x, shop = rng.gauss(0, 1), rng.randrange(30)
        label = rng.random() < 1 / (1 + math.exp(2.5 - 1.5 * x - shop % 3 / 2))
        noise = {"os": rng.choice("aab"), "n": rng.gauss(50, 9), "user": f"u{rng.randrange(900)}"}
        events.append({"features": {"x": x, "shop": f"s{shop}", "junk": noise}, "label": label})
    return events


NOISY, EVENTS = with_noise(21_000), stream(3000)
PROBES = records([each | {"label": None} for each in stream(200, seed=1)])


def logits(pipeline):
    return pipeline.step(PROBES).published.forecasts.logits.ravel()


def loss_on(pipeline, events):
    result = pipeline.step(records(events))
    signs = 1 - 2 * result.batch.labels
    return np.logaddexp(0, signs * result.published.forecasts.logits).mean()


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("field", ["junk.os", "junk.n"])
def test_dropping_a_field_that_says_nothing_hardly_moves_the_loss(kind, field):
    before = learn(NOISY[:20_000], **kind)[0]
    after = changed(before, ignore=field)
    assert field.encode() in before.model.vocabulary.save()
    assert field.encode() not in after.model.vocabulary.save()
    ratio = loss_on(after, NOISY[20_000:]) / loss_on(before, NOISY[20_000:])
    print(f"ratio {ratio:.4f}")
    assert ratio == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_raising_a_cap_that_was_reached_hardly_moves_the_loss(kind):
    before = learn(NOISY[:20_000], max_features=600, **kind)[0]
    after = changed(before, max_features=10_000)
    ratio = loss_on(after, NOISY[20_000:]) / loss_on(before, NOISY[20_000:])
    print(f"ratio {ratio:.4f}")
    assert ratio == pytest.approx(1, abs=0.01)
    assert len(after.model.vocabulary) > len(before.model.vocabulary)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_lower_cap_keeps_the_features_that_matter(kind):
    after = changed(learn(NOISY[:5000], **kind)[0], max_features=100)
    assert len(after.model.vocabulary) <= 100
    assert after.model.vocabulary.slot("x") >= 0
    assert math.isfinite(loss_on(after, NOISY[5000:6000]))


OTHERS = [
    {"l2": 0.001},
    {"cross": "colour:x"},
    {"learning_rate": 0.05},
    {"optimizer": "auto"},
    {"optimizer": "adagrad"},
    {"optimizer": "ftrl", "l2": 0.1},
    {"batch_size": 4},
    {"derive": True},
    {"prior": 0.1},
]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("other", OTHERS, ids=str)
def test_the_served_weights_are_the_new_start(kind, other):
    before = learn(EVENTS[:2000], **kind)[0]
    digest, after = state_digest(before), restored(changed(before, **other))
    assert state_digest(before) == digest
    # A prior moves the base rate a little, around which lanes are mixed.
    assert logits(after) == pytest.approx(logits(before), abs=0.02 if "prior" in other else 1e-9)
    assert after.model.step == 2000
    assert loss_on(after, EVENTS[2000:]) < 1.1 * loss_on(before, EVENTS[2000:])


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_setting_that_is_changed_and_changed_back_changes_no_bit(kind):
    before = learn(EVENTS[:500], **kind)[0]
    after = changed(changed(before, max_features=9999, id="key"), unset=["max-features", "id"])
    assert state_digest(after) == state_digest(before)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("other", [{"scale": False}, {"negative_sample_rate": 0.1}], ids=str)
def test_other_units_serve_the_same_logits(kind, other):
    before = learn(EVENTS[:2000], **kind)[0]
    if before.settings.learning.optimizer != "auto":
        other = other | {"learning_rate": 1e-3}
    assert logits(changed(before, **other)) == pytest.approx(logits(before), abs=0.02)


def test_a_model_that_stops_deriving_goes_on_from_its_plain_lanes():
    after = changed(learn(EVENTS[:2000])[0], derive=False)
    assert {name.kind for name in after.model.vocabulary.names()} == {"size", "category"}
    never = learn(EVENTS[:2000], derive=False)[0]
    assert loss_on(after, EVENTS[2000:2200]) < 1.03 * loss_on(never, EVENTS[2000:2200])


def test_only_a_model_that_has_learned_keeps_deriving_under_another_optimizer():
    assert changed(learn(EVENTS[:9])[0], learning_rate=0.1).settings.derives
    assert not changed(learn([])[0], learning_rate=0.1).settings.derives
    assert not changed(learn(EVENTS[:9], optimizer="sgd")[0], optimizer="auto").settings.derives


@pytest.mark.parametrize("derive", [True, False])
def test_a_cross_goes_with_its_flag_or_with_one_of_its_fields(derive):
    def crosses(pipeline):
        return sum("×" in str(name) for name in pipeline.model.vocabulary.names())

    before = learn(NOISY[:200], cross="shop:junk.os", derive=derive)[0]
    assert crosses(changed(before, ignore="x")) == crosses(before) > 0
    assert crosses(changed(before, unset="cross")) == crosses(changed(before, ignore="junk")) == 0


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"model": "perceptron"}, "other units"),
        ({"label": ["label", "more"]}, "not added"),
        ({"scale": True}, "were not kept"),
    ],
    ids=str,
)
def test_what_cannot_be_carried_over_is_refused(other, cause):
    with pytest.raises(SettingError, match=cause):
        changed(learn(EVENTS[:9], learning_rate=0.01, scale=False)[0], **other)


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [({}, {"only": "typo"}, "none of"), ({"learning_rate": 0.02}, {"scale": False}, "new --learn")],
)
def test_a_change_that_would_ruin_the_model_is_refused(kind, given, cause):
    with pytest.raises(SettingError, match=cause):
        changed(learn(EVENTS, **kind)[0], **given)


def test_it_says_what_a_shorter_window_closes_and_what_a_challenger_still_reads():
    events = [each | {"time": at, "label": None} for at, each in enumerate(stream(100), 1)]
    live = learn(events, label_window="1h", missing_label="negative", ignore="y")[0]
    live = challenged(live, "b:unset=ignore=y")
    after, notes = changes.with_settings(live, request(label_window="30s").settings)
    assert "closes 69 waiting events. With no label they are learned as negatives" in notes[0]
    assert "b still reads y" in notes[1]
    assert "no longer names y" in changes.promoted(after, "b", 0).notes[0]

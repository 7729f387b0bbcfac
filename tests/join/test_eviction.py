"""A full join keeps what is likely to teach, and stays unbiased."""

import numpy as np
import pytest

from stream_logreg.arrays import objects
from stream_logreg.model.entities.evicted import Evicted
from tests.admin.support import challenged, changed
from tests.entities import support as cards
from tests.join.support import START, Learning, between, clicked_in, with_ads

COUNT, RATES = 40_000, [0.01] * 7 + [0.4]
STREAM = with_ads(COUNT, lambda ad, _: RATES[ad], lambda _, rng: rng.choice([5, 100, 250, 550]))
CLICKED = clicked_in(STREAM)


@pytest.fixture(scope="module", params=[True, False], ids=["early", "waiting"])
def capped(request):
    """With room for one in six."""
    run = Learning(max_pending=100, learn_early=request.param, ignore="time", entity="none")
    return run.read(between(STREAM, 0, COUNT))


def test_weighted_outcomes_give_the_counts_and_the_loss_of_all_events(capped):
    later = range(5000, COUNT - 601)
    ids, p, y, weights = np.array(
        [(o.id, o.probability, o.label, o.weight) for o in capped.outcomes if o.id in later]
    ).T
    all_p, all_y = np.take(capped.probabilities, later), np.isin(later, list(CLICKED))
    assert len(ids) < len(later) / 5
    assert weights.sum() == pytest.approx(len(later), rel=0.05)
    assert weights @ y == pytest.approx(all_y.sum(), rel=0.1)
    assert weights @ p == pytest.approx(all_p.sum(), rel=0.05)
    losses = (-np.log(np.where(label, own, 1 - own)) for own, label in ((p, y), (all_p, all_y)))
    assert weights @ next(losses) == pytest.approx(next(losses).sum(), rel=0.12)


def test_it_learns_the_true_rates_from_far_more_positives_than_an_even_sample_has(capped):
    assert sum(capped.learned.values()) > 3 * len(CLICKED) / 6
    ads = np.array([int(each["features"]["ad"][1]) for each in STREAM if "features" in each])
    said = np.array(capped.probabilities)[-20_000:]
    assert said[ads[-20_000:] == 7].mean() == pytest.approx(0.4, rel=0.15)
    assert said[ads[-20_000:] < 7].mean() == pytest.approx(0.01, rel=0.4)


def test_positives_that_could_fill_the_room_leave_some_to_negatives():
    stream = with_ads(8000, lambda *_: 0.6, lambda *_: 1)
    run = Learning(max_pending=60, ignore="time").read(between(stream, 0, 8000))
    assert np.mean(run.probabilities[4000:]) == pytest.approx(0.6, abs=0.06)
    weights, labels = np.array([(each.weight, each.label) for each in run.outcomes]).T
    assert np.average(labels, weights=weights) == pytest.approx(0.6, abs=0.04)


@pytest.mark.parametrize("given", [{"entity": "ad"}, {"model": "adaline", "missing_label": "drop"}])
def test_rounds_do_not_depend_on_batches_restarts_or_challengers(given):
    stream, given = between(STREAM, 0, 1500), given | {"max_pending": 40}
    whole, cut, rival = (Learning(**given) for _ in range(3))
    cut.read(stream, batch=83).assert_same(whole.read(stream))
    rival.pipeline = challenged(rival.pipeline, "other:l2=0.1")
    assert rival.read(stream).probabilities == whole.probabilities
    assert whole.counts["evicted"] > 1000


def test_a_lower_cap_holds_from_the_next_event():
    run = Learning().read(between(STREAM, 0, 1000))
    run.pipeline = changed(run.pipeline, max_pending=32)
    assert run.read(between(STREAM, 1000, 1001)).pipeline.pending == 30


def test_a_chargeback_for_an_evicted_payment_counts_in_its_history_once():
    def reasons(run):
        served = cards.served(run.pipeline, [{"features": {"card": "c0"}}], 99)
        return [each.field for each in served.published.explanations[0].reasons]

    run = Learning(max_pending=20, entity="card").read(
        [{"id": n, "time": START + n, "features": {"card": f"c{n % 50}"}} for n in range(2000)]
    )
    gone = next(
        n for n in range(1950, 0, -50) if str(n) not in run.pipeline.join.entries().id_texts
    )
    assert "card: no positives lately" in reasons(run)
    run.read([{"id": str(gone), "time": START + 2000, "label": 1}] * 2)
    assert "card: 1 positive lately" in reasons(run)
    assert run.pipeline.model.entities.counts["evicted_events"] < 700
    assert "evicted_events" not in changed(run.pipeline, ignore="card").model.entities.counts


def test_the_oldest_evicted_events_are_forgotten_at_the_cap():
    evicted = Evicted(["card"], 100)
    for first in range(0, 1000, 10):
        numbers = np.arange(first, first + 10)
        keys = numbers.astype(np.uint64)[:, np.newaxis]
        evicted.add(objects(numbers.tolist()), 10**12 + numbers, keys, np.zeros((10, 1), bool))
    keys = evicted.report(objects([5, 850, 920, 999]), np.ones((4, 1), bool))
    assert keys.ravel().tolist() == [0, 0, 920, 999]

"""Online scaling: exact on tame numbers, and not ruined by the others."""

import numpy as np
import pytest

from tests.model.support import examples_of, log_loss, logistic_stream, model_with


def final_loss(numbers, labels, last=500, **setup):
    logits = model_with(**setup).process(examples_of(numbers, labels)).logits
    return log_loss(labels[-last:], logits[-last:])


def test_a_number_that_is_always_there_is_standardized():
    numbers = np.random.default_rng(0).uniform([-5, 1e9], [3, 1e9 + 1], (500, 2))
    model = model_with()
    model.process(examples_of(numbers, np.zeros(500)))
    assert model.served().centers == pytest.approx(numbers.mean(axis=0), rel=1e-12)
    assert model.served().factors == pytest.approx(1 / numbers.std(axis=0), rel=1e-6)


def test_units_and_origins_do_not_matter():
    numbers, labels = logistic_stream(1000)
    moved = numbers * [1e-12, 1e12, 1] + [0, 0, 1e6]
    assert final_loss(moved, labels) == pytest.approx(final_loss(numbers, labels), rel=1e-6)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("setup", [{}, {"learning_rate": 0.5}])
def test_a_flag_that_is_sent_only_when_true_is_learned(share, setup):
    labels = np.random.default_rng(0).random(2000) < share
    assert final_loss(np.where(labels, 1, np.nan)[:, None], labels, **setup) < 0.02


def test_a_number_that_is_sometimes_missing_is_still_centred():
    numbers, labels = logistic_stream(2000, weights=(3.0,))
    numbers[::20] = np.nan
    assert final_loss(numbers + 100, labels) < 1.02 * final_loss(numbers, labels)


@pytest.mark.parametrize("position", [0, 1, 2, 30, 1000])
@pytest.mark.parametrize("outlier", [1e20, -1e6, 1e-320])
def test_one_absurd_value_does_no_lasting_harm(position, outlier):
    numbers, labels = logistic_stream(1600)
    clean = final_loss(numbers, labels)
    numbers[position, 0] = outlier
    assert final_loss(numbers, labels) < 1.02 * clean


@pytest.mark.parametrize("unit", [1e-320, 1e-90, 1e-6, 1e15])
def test_a_change_of_unit_is_followed(unit):
    numbers, labels = logistic_stream(4000)
    clean = final_loss(numbers, labels)
    numbers[:2000, 0] *= unit
    assert final_loss(numbers, labels) < 1.05 * clean

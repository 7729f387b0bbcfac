"""Examples made straight from arrays, so that these tests depend on nothing but the model."""

import msgspec
import numpy as np
import pytest

from stream_logreg.config.model import EventSettings, LearningSettings
from stream_logreg.events.batch import LEARN, SCORE, WAIT
from stream_logreg.features.examples import Examples, Lessons
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.model import Model, SavedModel


def events_with(outputs):
    return EventSettings(label=tuple(map(str, range(outputs))), derive=False)


def model_with(outputs=1, **settings):
    return Model(LearningSettings(**settings), events_with(outputs))


def lessons_of(labels, weights=None, tickets=None):
    """A row with a ticket waits, or if it has a label is learned."""
    labels = np.array(labels, float)
    tickets = np.full(len(labels), -1) if tickets is None else np.array(tickets)
    learns, has_ticket = (labels >= 0).any(axis=1), tickets >= 0
    return Lessons.none(*labels.shape)._replace(
        kinds=np.where(learns, LEARN + SCORE * ~has_ticket, SCORE + WAIT * has_ticket),
        labels=labels,
        weights=np.ones(len(labels)) if weights is None else np.array(weights, float),
        tickets=tickets,
    )


def relabelled(examples, **columns):
    own = {name: getattr(examples.lessons, name) for name in ("labels", "weights", "tickets")}
    return examples._replace(lessons=lessons_of(**own | columns))


def examples_of(numbers, labels, categories=None, weights=None, tickets=None):
    """`numbers[rows, columns]` is NaN where absent. `categories[rows, columns]` is boolean."""
    numbers = np.array(numbers, float)
    count, width = numbers.shape
    present = ~np.isnan(numbers)
    categories = np.zeros((count, 0), bool) if categories is None else np.asarray(categories)
    return Examples(
        number_starts=np.append(0, present.sum(axis=1).cumsum()),
        number_slots=present.nonzero()[1].copy(),
        number_values=numbers[present],
        category_starts=np.append(0, categories.sum(axis=1).cumsum()),
        category_slots=categories.nonzero()[1] + width,
        lessons=lessons_of(np.reshape(labels, (count, -1)), weights, tickets),
        slot_count=width + categories.shape[1],
    )


def cut(examples, start, stop=None):
    stop = len(examples.lessons.tickets) if stop is None else stop
    return examples._replace(
        **{
            name: getattr(examples, name)[start : stop + 1]
            for name in ("number_starts", "category_starts")
        },
        lessons=examples.lessons.cut(start, stop),
    )


def unlabelled(examples):
    return relabelled(examples, labels=np.full_like(examples.lessons.labels, np.nan))


def logistic_stream(count, weights=(2.0, -1.0, 0.5), intercept=0.0, seed=0):
    """Standard normal numbers, and labels drawn from a logistic model of them."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(count, len(weights)))
    labels = random.random(count) < probabilities(numbers @ weights + intercept)
    return numbers, labels.astype(float)


def ragged_stream(count=120, outputs=2, seed=0, late=False):
    """Features that come and go, uneven weights, absent labels, and if `late`, tickets."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(count, 4))
    categories = random.random((count, 40)) < 0.05
    labels = (numbers[:, :outputs] + categories[:, :1] > 0).astype(float)
    labels[random.random(labels.shape) < 0.2] = np.nan
    numbers[random.random(numbers.shape) < 0.2] = np.nan
    tickets = np.full(count, -1)
    if late:  # in every ten rows, the first two get their labels five rows later
        for ticket in (0, 1):
            labels[ticket::10], labels[5 + ticket :: 10] = np.nan, ticket
            tickets[ticket::10] = tickets[5 + ticket :: 10] = ticket
            numbers[5 + ticket :: 10] = numbers[ticket::10]
            categories[5 + ticket :: 10] = categories[ticket::10]
    return examples_of(numbers, labels, categories, random.uniform(0.5, 2, count), tickets)


def rows_of(examples):
    """Each row as a dict from slot to value, as river takes it."""
    for row in range(len(examples.lessons.tickets)):
        numbers = slice(*examples.number_starts[row : row + 2])
        categories = slice(*examples.category_starts[row : row + 2])
        slots, values = examples.number_slots[numbers], examples.number_values[numbers]
        features = dict(zip(slots.tolist(), values.tolist(), strict=True))
        yield features | dict.fromkeys(examples.category_slots[categories].tolist(), 1.0)


def log_loss(labels, logits):
    return np.logaddexp(0, (1 - 2 * np.ravel(labels)) * np.ravel(logits)).mean()


def saved(model):
    """A copy of a model's state, as it is stored."""
    return msgspec.msgpack.decode(msgspec.msgpack.encode(model.save()), type=SavedModel)


def restored(model):
    return Model.restore(saved(model), events_with(model.outputs))


def is_finite(model):
    return all(np.isfinite(array).all() for array in model.parameters)


def each_setup(setups):
    names = [",".join(f"{name}={value}" for name, value in one.items()) for one in setups]
    return pytest.mark.parametrize("setup", setups, ids=[name or "default" for name in names])


def losses(settings, labels, logits):
    """The model's own loss for each label, unweighted, and NaN where the label is."""
    margins = (2 * labels - 1) * logits
    if settings.model == "logistic":
        return np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins)))
    return np.maximum(-margins, 0) if settings.model == "perceptron" else (1 - margins) ** 2 / 2

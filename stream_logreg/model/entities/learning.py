"""What an event's label teaches the weights of its readings, and the trials of its fields."""

from stream_logreg.compiled import compiled, subroutine
from stream_logreg.draws import even_draw
from stream_logreg.events.batch import LEARN, SCORE
from stream_logreg.model import ieee, totals
from stream_logreg.model.entities import regression
from stream_logreg.model.entities.readings import UNKNOWN, Codes, Measure
from stream_logreg.model.entities.regression import TRUST, Weights
from stream_logreg.model.entities.state import (
    Columns,
    EntityArrays,
    FirstModel,
    against_base_rate,
    present_fields,
)
from stream_logreg.model.shares import Share, as_example, share_of

_UNAIDED_SHARE = 1 / 8  # of all events, that those weights learn from for each class at most
_FIRST_EVENTS = 2**14  # of which they learn all


@compiled
def learn(state: EntityArrays, given: Columns, first: FirstModel, row: int, output: int) -> None:
    lessons, fields, own_totals = given.lessons, present_fields(state), first.totals[output]
    share = share_of(lessons.labels[row, output], lessons.shares[row, output])
    baseline, weight = totals.base_rate_logit(first.plan, own_totals), lessons.weights[row]
    weight = totals.count(first.plan, own_totals, share, weight, lessons.stands_for[row])
    if not fields:
        return
    # It sees all that the score was made of, so a sample by score alone needs no weights here.
    weight /= lessons.thinning[row]
    own, codes = regression.of_output(state.weights, output), state.event.codes[0, output]
    first_logit = against_base_rate(given, row, output)
    addition = regression.add_up(own, state.inputs, codes, fields, first_logit)
    # On today's base rate, or it would learn what the first model has found out since.
    offset = baseline + first_logit
    if lessons.kinds[row] & LEARN:
        _judge(state, own, codes, offset + own.trust[TRUST] * addition, (share.label, weight))
    if share.before != share.after:
        published = given.logits[row, output], state.event.additions[0, output]
        _step(state, own, codes, offset + addition, published, share, weight)
    if lessons.kinds[row] & SCORE:
        _teach_unaided(state, output, (baseline, first_logit), share, weight)


@subroutine
def _step(
    state: EntityArrays,
    own: Weights,
    codes: Codes,
    logit: float,
    published: tuple[float, float],
    share: Share,
    weight: float,
) -> None:
    """On the event that was last added up. `published` is its first logit and its addition."""
    logit, y, part = as_example(share, logit)
    regression.learn(own, state.inputs, codes, present_fields(state), logit, (y, weight * part))
    logit, y, part = as_example(share, published[0] + own.trust[TRUST] * published[1])
    regression.learn_trust(own.trust, logit, published[1], (y, weight * part))


@compiled
def _teach_unaided(
    state: EntityArrays, output: int, logits: tuple[float, float], share: Share, weight: float
) -> None:
    """A label that comes at once gives away the rest of a burst, so the weights never learn to
    tell one without it. These do, from a sample, for the day that labels come late."""
    (baseline, first_logit), codes = logits, state.unaided_codes
    chance = _UNAIDED_SHARE / ieee.sigmoid(baseline if share.label else -baseline)
    chance = min(max(chance, _FIRST_EVENTS / (state.clock[0] + 1)), 1.0)
    if even_draw(state.clock[0]) > chance:
        return
    for reading, code in enumerate(state.event.codes[0, output]):
        codes[reading] = UNKNOWN if state.of_labels[reading] else code
    own, offset = regression.of_output(state.unaided, output), baseline + first_logit
    addition = regression.add_up(own, state.inputs, codes, present_fields(state), first_logit)
    _step(state, own, codes, offset + addition, (offset, addition), share, weight / chance)


@compiled
def _judge(
    state: EntityArrays, own: Weights, codes: Codes, logit: float, label: tuple[float, float]
) -> None:
    """Add to each field's trial what the loss would have been with its usual terms."""
    (y, weight), loss = label, _loss(label[0], logit)
    for field, trial in enumerate(state.trials):
        if not state.event.keys[0, field]:
            continue
        without = logit
        for aspect, term in enumerate(state.inputs.terms):
            if state.inputs.aspect_fields[aspect] >> field & 1:
                without -= own.trust[TRUST] * (term - own.usual[aspect])
        trial.gain += weight * (_loss(y, without) - loss)
        trial.labels[int(y != 0)] += 1
        if codes[state.subjects[field].first_reading + Measure.GAP.value] != UNKNOWN:
            trial.known_labels[int(y != 0)] += 1
            trial.known_loss += weight * loss


@compiled
def _loss(label: float, logit: float) -> float:
    """It decides which fields stay, so it cannot be `losses.loss`, whose last bit may vary."""
    return ieee.log(1 + ieee.exp(min((1 - 2 * label) * logit, 700.0)))

"""A model with other settings, which starts from all that an existing one has learned.

Under the same lanes, every number is kept. Under others, each lane starts from the served weights,
and is as sure of them as the former lanes were.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, StoredArray, copy_into
from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import SettingError
from stream_logreg.features import scaling
from stream_logreg.features.derived import profile
from stream_logreg.features.derived.deriver import FIRST_SEARCH_STEP, HISTORY_EVENTS
from stream_logreg.features.derived.encode import AGE, SEARCH_AGE
from stream_logreg.features.examples import Examples
from stream_logreg.features.vocabulary import Name
from stream_logreg.model.dropping import drop_features
from stream_logreg.model.entities.entities import Entities
from stream_logreg.model.estimate import estimate_groups
from stream_logreg.model.frequencies import Shapes, prior_variances, squared_gradients
from stream_logreg.model.groups import Groups, fixed_sums, shift_usual
from stream_logreg.model.layout import ADAGRAD, BAYES, FTRL, NEGATIVE_WEIGHT, USES
from stream_logreg.model.model import Model
from stream_logreg.model.optimizers import FTRL_BETA
from stream_logreg.model.rule import rule_for
from stream_logreg.model.unknown import EVIDENCE, FILL, NUMBERS, USUAL

# Where nothing was kept of how sure a weight is, it counts as some tens of events' worth.
_ASSUMED_SQUARES = 10.0
_STATISTICS = len(scaling.COLUMNS)


class IncompatibleSettingsError(SettingError):
    """What was learned would mean nothing under the new settings."""


class WarmStart(NamedTuple):
    model: Model
    lost_features: int = 0
    has_new_lanes: bool = False


def warm_start(model: Model, before: ModelSettings, after: ModelSettings) -> WarmStart:
    """`model` has the settings `before`, and is left as it is."""
    if not model.age:
        new = Model(after.learning, after.events)
        if new.outputs == model.outputs:
            if new.entities and model.entities:
                new.entities = Entities.restore(model.entities.save(), before.events)
                new.entities.change(after.events)
            copy_forecasts(new, model)
        return WarmStart(new)
    _check_compatible(model, before, after)
    old = Model.restore(model.save(), before.events)
    if before.learning.batch_size != after.learning.batch_size:
        old.finish_batch()
    lost = drop_features(old, before, after)
    statistics, squares = _scaling_statistics(old), None
    is_rescaled = before.learning.scale != after.learning.scale
    if is_rescaled:
        _rescale(old, statistics, squares := _squares(old))

    new = _without_weights(old, before, after, statistics)
    has_new_lanes = is_rescaled or _kinds_of_lane(old) != _kinds_of_lane(new)
    if has_new_lanes:
        intercepts = _copy_served_weights(new, old, _squares(old) if squares is None else squares)
    else:
        _copy_columns(new, old)
        new.groups = old.groups
        new.parameters.mixers[:], intercepts = old.parameters.mixers, _lane_intercepts(old)
    # A prior or a sampling rate moves every logit, and what is served must stay where it was.
    shift = old.plan.sampling_shift - new.plan.sampling_shift
    new.table[0, new.plan.lanes["weight"]] += intercepts - _lane_intercepts(new) + shift
    if has_new_lanes and new.plan.auto:
        _copy_served_fills(new, old)
    if before.learning != after.learning or lost or has_new_lanes:
        _recompute_ftrl_sums(new)
    if new.entities and old.entities:
        new.entities = old.entities
        new.entities.change(after.events)
    if labels_become_late(before, after):
        new.expect_late_labels()
    copy_forecasts(new, model)
    new.progress = old.progress
    new.make_scratch()
    return WarmStart(new, lost, has_new_lanes)


def labels_become_late(before: ModelSettings, after: ModelSettings) -> bool:
    return before.join.label_window is None and after.join.label_window is not None


def _squares(model: Model) -> Floats:
    if (squares := squared_gradients(model)) is None:
        return np.full((len(model.table), model.outputs), min(model.age / 10, _ASSUMED_SQUARES))
    return squares


def _copy_columns(new: Model, old: Model) -> None:
    if new.columns == old.columns:
        new.table[:] = old.table
    else:
        for name in set(old.columns) & set(new.columns):
            new.table[:, new.columns.index(name)] = old.table[:, old.columns.index(name)]


def copy_forecasts(target: Model, source: Model) -> None:
    """Make what `source` said of the events that wait for labels count as said by `target`."""
    count, shift = source.tickets_used, source.plan.sampling_shift - target.plan.sampling_shift
    target.reserve(0, count)
    target.tickets_used, ours, theirs = count, target.waiting, source.waiting
    lanes = (
        theirs.lane_logits
        if _kinds_of_lane(target) == _kinds_of_lane(source)
        else theirs.logits[..., np.newaxis]
    )
    ours.lane_logits[:count] = lanes[:count] + shift
    ours.logits[:count] = theirs.logits[:count] + shift
    ours.baseline_logits[:count] = theirs.baseline_logits[:count] + shift
    ours.steps[:count], ours.unfinished[:count] = theirs.steps[:count], theirs.unfinished[:count]
    if target.entities:
        target.entities.take_waiting_events(source.entities)
    ours.logits[:count] += waiting_shifts(source) - waiting_shifts(target)


def waiting_shifts(model: Model) -> Floats:
    """[tickets, outputs]: what was published, less the logits that `model.waiting` holds."""
    shifts = np.zeros((model.tickets_used, model.outputs))
    if model.entities:
        copy_into(shifts, model.entities.waiting_shifts[: len(shifts)])
    return shifts


def _check_compatible(model: Model, before: ModelSettings, after: ModelSettings) -> None:
    former, labels = before.events.label, after.events.label
    if before.learning.model != after.learning.model:
        raise IncompatibleSettingsError(
            f"--model {after.learning.model} cannot use the weights of {before.learning.model},"
            " which are in other units"
        )
    if len(former) != len(labels) or any(
        new != old and new in former for old, new in zip(former, labels, strict=True)
    ):
        raise IncompatibleSettingsError(
            f"--label: the weights are for {', '.join(former)}. An output can be renamed, but not"
            " added, removed or moved"
        )
    rate = after.learning.learning_rate
    keeps_rate = after.learning.optimizer != "auto" and rate == before.learning.learning_rate
    if (
        before.learning.scale > after.learning.scale
        and keeps_rate
        and _is_of_kind(model, "size").any()
    ):
        raise IncompatibleSettingsError(
            "--no-scale needs a new --learning-rate too: the present one suits scaled numbers"
        )
    has_no_statistics = not (before.learning.scale or before.derives)
    if after.learning.scale and has_no_statistics and _is_of_kind(model, "size").any():
        raise IncompatibleSettingsError(
            "--scale cannot use weights that were learned with --no-scale, because the numbers'"
            " means and variances were not kept"
        )


def _kinds_of_lane(model: Model) -> object:
    lanes = [(lane.name, lane.optimizer, lane.is_plain) for lane in model.rule.lanes]
    return lanes, model.plan.derives, model.plan.auto


def _is_of_kind(model: Model, *kinds: str) -> NDArray[np.bool_]:
    shapes = Shapes.of(model.vocabulary)
    return shapes.for_each_slot(lambda name: isinstance(name, Name) and name.kind in kinds) > 0


def _scaling_statistics(model: Model) -> Floats:
    """[slots, scaling's columns], wherever the model keeps them."""
    statistics = np.zeros((len(model.vocabulary), _STATISTICS))
    if model.deriver:
        saved = model.deriver.save()
        statistics[saved["number_slots"]] = saved["profiles"][:, :_STATISTICS]
    elif model.settings.scale:
        statistics[:] = model.table[1:, :_STATISTICS]
    return statistics


def _rescale(model: Model, statistics: Floats, squares: Floats) -> None:
    """Turn the weights of scaled numbers into those of raw ones, or the other way round."""
    centers, factors = np.zeros(len(statistics)), np.zeros(len(statistics))
    scaling.describe(statistics, model.age, centers, factors)
    [slots] = np.nonzero(statistics[:, scaling.COUNT])
    centers, factors = centers[slots, np.newaxis], factors[slots, np.newaxis]
    inverses = np.divide(1, factors, out=np.zeros_like(factors), where=factors > 0)
    columns = model.plan.lanes["weight"].ravel()
    cells = np.ix_(slots + 1, columns)
    if model.settings.scale:
        model.table[cells] *= factors
        moves = model.table[cells] * -centers
        squares[slots + 1] *= inverses**2
    else:
        moves = model.table[cells] * centers
        model.table[cells] *= inverses
        squares[slots + 1] *= factors**2
    model.table[0, columns] += moves.sum(axis=0)
    groups, numbers, of_row, *_ = model.fills
    by_group = np.zeros_like(numbers[:, :, USUAL])
    by_group[of_row[slots + 1]] = moves.reshape(-1, *model.plan.lanes.shape)
    shift_usual(groups, numbers, -by_group)


def _without_weights(
    old: Model, before: ModelSettings, after: ModelSettings, statistics: Floats
) -> Model:
    """With the names, the statistics and the counts of `old`, but no weights yet."""
    keeps_rule = rule_for(before.learning, before.derives) == rule_for(
        after.learning, after.derives
    )
    blank = Model(after.learning, after.events, old.rule if keeps_rule else None)
    blank.groups = Groups(blank.outputs, len(blank.rule.lanes), old.age)
    saved, former = blank.save(), old.save()
    saved.names, saved.streaks = former.names, former.streaks
    saved.parameters |= {name: former.parameters[name] for name in ("counters", "totals")}
    saved.parameters["table"] = StoredArray.of(np.zeros((len(old.table), len(blank.columns))))
    if blank.deriver and old.deriver:
        saved.deriver = former.deriver
    elif blank.deriver:
        first = _first_deriver_state(blank.deriver.save(), statistics, old.age)
        saved.deriver = {name: StoredArray.of(each) for name, each in first.items()}

    new = Model.restore(saved, after.events)
    if new.deriver:
        new.table[:, USES] = old.table[:, USES] if old.deriver else 1.0
    elif after.learning.scale:
        new.table[1:, :_STATISTICS] = statistics
    rates = after.learning.negative_sample_rate, before.learning.negative_sample_rate
    new.parameters.totals[:, NEGATIVE_WEIGHT] *= rates[0] / rates[1]
    new.presence = old.presence
    return new


def _first_deriver_state(blank: dict[str, Any], statistics: Floats, step: int) -> dict[str, Any]:
    [slots] = np.nonzero(statistics[:, scaling.COUNT])
    profiles = np.zeros(len(slots), profile.PROFILE)
    profiles["sizes"], profiles["stand_in"] = statistics[slots], np.inf
    profiles["lowest"] = profiles["highest"] = statistics[slots, scaling.MEAN]
    counters = blank["counters"].copy()
    counters[AGE] = step  # the statistics count in steps, and go on
    counters[SEARCH_AGE] = step + min(max(step, FIRST_SEARCH_STEP), HISTORY_EVENTS)
    return blank | {
        "counters": counters,
        "number_slots": slots,
        "profiles": profile.as_floats(profiles),
    }


def _copy_served_weights(new: Model, old: Model, squares: Floats) -> Floats:
    """Returns [outputs, 1]: the logit that every lane is to give before any weight or fill."""
    were_plain = old.plan.lanes["is_plain"].astype(bool)
    if were_plain.any() and not new.deriver:
        # These lanes have learned to do without the features that are now gone.
        shares = were_plain * np.maximum(old.coefficients[:, :-1], 0.01)
        old.coefficients[:, :-1], old.coefficients[:, -1] = shares / shares.sum(1, keepdims=True), 0
    served, lanes = old.served(), new.plan.lanes
    is_plain_feature = np.ones(len(new.table), bool)
    if lanes["is_plain"].any() and old.deriver:
        is_plain_feature[1:] = _is_of_kind(new, "size", "category", "word")
    if not is_plain_feature.all():
        # Only the lanes that see every feature can give what was served.
        sees_all = 1 - lanes["is_plain"]
        new.coefficients[:, :-1] = sees_all / sees_all.sum(axis=1, keepdims=True)

    for place, lane in enumerate(lanes[0]):
        is_input = is_plain_feature[:, np.newaxis] | (not lane["is_plain"])
        new.table[1:, lanes["weight"][:, place]] = served.weights * is_input[1:]
        if lane["optimizer"] == BAYES:
            certainties = 1 - 1 / (1 + prior_variances(new, place) * squares)
            new.table[:, lanes["memory"][:, place]] = certainties * is_input
        elif lane["optimizer"] in (ADAGRAD, FTRL):
            new.table[:, lanes["memory"][:, place]] = squares * is_input
    intercepts = served.intercepts - sum(each.absent for each in served.fills)
    return np.asarray(intercepts[:, np.newaxis] - old.plan.sampling_shift)


def _copy_served_fills(new: Model, old: Model) -> None:
    """What the served weights have not absorbed goes to each lane that sees the group."""
    if not old.plan.auto:
        new.groups = estimate_groups(new)
        return
    (groups, former, _, first_rows, *_), mix = old.fills, old.coefficients[:, :-1]
    shifts, fills = old.groups.mixed(mix)
    usual = (former[:, :, USUAL] * mix).sum(axis=2) - shifts * fixed_sums(groups)[:, np.newaxis]
    numbers = np.zeros((len(groups), new.outputs, NUMBERS, len(new.rule.lanes)))
    numbers[:, :, USUAL], numbers[:, :, FILL:EVIDENCE] = usual[..., None], fills[..., None]
    numbers[:, :, EVIDENCE:] = former[:, :, EVIDENCE:].max(axis=3, keepdims=True)
    numbers *= (groups["is_plain"][:, None, None] >= new.plan.lanes["is_plain"])[:, :, None]
    new.groups.add(groups[first_rows > 0], numbers[first_rows > 0])


def _lane_intercepts(model: Model) -> Floats:
    return np.asarray(model.process(Examples.featureless(1, model.outputs)).lane_logits[0])


def _recompute_ftrl_sums(model: Model) -> None:
    """FTRL computes each weight anew from its sums, so those must lead to the weight it has."""
    l1, l2 = np.zeros((2, len(model.table)))
    l1[1:], l2[1:] = model.plan.l1, model.plan.l2
    for lane in model.plan.lanes.ravel():
        if lane["optimizer"] == FTRL:
            weights, squares = model.table[:, lane["weight"]], model.table[:, lane["memory"]]
            sums = -weights * ((FTRL_BETA + np.sqrt(squares)) / lane["rate"] + l2)
            model.table[:, int(lane["memory"]) + 1] = sums - np.sign(weights) * l1

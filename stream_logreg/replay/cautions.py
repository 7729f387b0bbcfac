"""Signs that events are not read as their owner means them, or that figures mislead."""

from typing import Any

import numpy as np

from stream_logreg.config.model import EventSettings
from stream_logreg.events.fields import as_text, quote
from stream_logreg.events.packed import CROSS_MARK
from stream_logreg.events.paths import paths_in
from stream_logreg.events.selection import matcher, patterns_of_crosses
from stream_logreg.features.derived.crosses import ASKED_TAG
from stream_logreg.join.pool import EARLY, WAITING
from stream_logreg.join.positives import LONG_RUN
from stream_logreg.join.turn import JoinOutcome
from stream_logreg.metrics.accounts import Counts
from stream_logreg.metrics.slices import ABSENT
from stream_logreg.model.challenger import Challenger
from stream_logreg.model.entities.entities import named_fields
from stream_logreg.model.model import Model
from stream_logreg.pipeline import Pipeline

# With fewer events than this, most values of any field are new.
FEWEST_EVENTS = 200
# Of labels, before a service says that they are of one class, or that they find no events.
FEWEST_OF_ONE_CLASS, FEWEST_UNMATCHED = 500, 50
MOST_UNMATCHED = 0.1  # the share of labels that may find no event without a word
ONE_CLASS = (
    "Every label{} was negative: all are of one class. Check --label, --positive and --missing.",
    "Every label{} was positive: all are of one class. If negatives get no label, see"
    " --missing-label; else check --positive and --missing.",
)
UNWATCHED = (
    "{:,} events were not learned, since labels of their time may be missing and they could pass"
    " for negatives. The labels began after the events, or some were skipped, forgotten or dropped."
)
_FIELDS_SHOWN, _CROSSES_READ = 30, 100_000


def reading_cautions(pipeline: Pipeline) -> list[str]:
    views = pipeline.parser.views
    members: list[Pipeline | Challenger] = [pipeline, *pipeline.challengers.values()]
    found = [
        f"--{flag} {name} matched no field. Names are exact, in letter case too."
        for flattener in views.flatteners
        for flag, name in sorted(flattener.selection.unmatched)
    ]
    found += [f"No record so far has met {each}." for each in pipeline.parser.unmet_conditions]
    if views.saw_ambiguous_weight:
        found.append(
            "The field 'weight' is read as a feature. If it is each event's weight in learning,"
            " give --weight weight."
        )
    found += [text for each in members for text in _of_features(each.settings.events, each.model)]
    return list(dict.fromkeys(found))


def _of_features(settings: EventSettings, model: Model) -> list[str]:
    step, sizes, found = model.age, model.vocabulary.count_by_field("category"), []
    if step and model.entities:
        found += [
            f"--entity {field} has had no value. It must name one field, which the model reads."
            for field in named_fields(settings)
            if not (model.frozen or model.entities.has_values_of(field))
        ]
    if step and settings.cross and not model.vocabulary.is_full:
        crossed = set(sizes)
        if model.deriver:
            slots = np.flatnonzero(model.vocabulary.is_cross_of([ASKED_TAG]))[:_CROSSES_READ]
            names = (model.vocabulary.name(slot) for slot in slots)
            crossed = {str(name.field).replace(" × ", CROSS_MARK) for name in names}
        cure = "check its names" if model.deriver else "its fields must hold categories"
        found += [
            f"--cross {':'.join(cross)} made no feature: {cure}."
            for cross in patterns_of_crosses(settings)
            if not any(map(matcher(CROSS_MARK.join(cross)), crossed))
        ]
    unique = [field for field, size in sizes.most_common() if 0.9 * step < size <= step]
    cure = "If it is an id, --ignore it. If it is text, a time or a number, give --derive."
    if unique and model.deriver:  # which has read what it could from them
        cure = "If it is an id, --ignore it."
        read = {
            field
            for kind in ("word", "bin", "month")
            for field in model.vocabulary.count_by_field(kind)
        }
        unique = [field for field in unique if field not in read]
    found += [
        f"The field {field!r} has {sizes[field]:,} categories after {step:,} events. {cure}"
        for field in (unique if step >= FEWEST_EVENTS else ())
    ]
    return found


def one_class_cautions(pipeline: Pipeline, fewest: int) -> list[str]:
    outputs, found = pipeline.outputs, []
    for output, (count, label) in zip(outputs, pipeline.model.labels_of_one_class(), strict=True):
        if count >= fewest:
            found.append(ONE_CLASS[label].format(f" of {output!r}" * (len(outputs) > 1)))
    return found


def withheld_cautions(pipeline: Pipeline) -> list[str]:
    outputs, join = pipeline.outputs, pipeline.join
    runs = join.unlearned_positives if join else [0] * len(outputs)
    return [
        f"{count:,} positives{f' of {output!r}' * (len(outputs) > 1)} came with few negatives or"
        " none, while other events got no label. They are not learned unless negatives come. If"
        " only positives are reported, give --missing-label negative."
        for output, count in zip(outputs, runs, strict=True)
        if count >= LONG_RUN or (count and join and not join.state.runs["is_paused"].any())
    ]


def unmatched_cautions(pipeline: Pipeline, counts: Counts, shows_ids: bool) -> list[str]:
    """A service's log holds nothing from an event, so only a replay `shows_ids`."""
    joined, join = counts.join[JoinOutcome.JOINED], pipeline.join
    if not join:
        return []
    # The labels of evicted events find none, so only the share that stayed is expected to.
    kept = 1 - counts.join[JoinOutcome.EVICTED] / max(counts.predictions, 1)
    labels = joined + counts.join[JoinOutcome.UNMATCHED]
    # A label that is early may yet find its event, but not if hardly any have.
    labels = counts.join_labels if counts.join_labels * kept >= 10 * joined else labels
    if labels * kept < FEWEST_UNMATCHED or joined >= (1 - MOST_UNMATCHED) * labels * kept:
        return []
    examples = [
        f" {whose} id is {quote(as_text(join.entries(table).ids[-1]))}."
        for whose, table in (("A label's", EARLY), ("An event's", WAITING))
        if shows_ids and join.count(table)
    ]
    advice = "Check --id, --labels-id and --time."
    if not (shows_ids or counts.has_seen_a_window_close):
        return [
            f"So far {joined:,} of {labels:,} labels have found their events. That is"
            f" as it should be if the others are for events from before the start. If not: {advice}"
        ]
    return [
        f"Labels do not match their events' ids, or come too late: {joined:,} of {labels:,} found"
        f" one within --label-window.{''.join(examples)} {advice}"
        + " Labels of events from before the start find none either."
        * (not shows_ids)
    ]


def self_labelled_cautions(pipeline: Pipeline, counts: Counts) -> list[str]:
    count, join = counts.join[JoinOutcome.SELF_LABELLED], pipeline.settings.join
    if not (count and counts.join[JoinOutcome.EXPIRED]) or join.own_label_time or join.labels_where:
        return []
    return [
        f"{count:,} records had both features and a label, and were learned as events. If they are"
        " late labels, select them with --labels-where."
    ]


def lacks_label_times(counts: Counts) -> bool:
    return bool(counts.own_positives) and not counts.own_positives["in time"]


def label_time_cautions(pipeline: Pipeline, counts: Counts) -> list[str]:
    join, own, found = pipeline.join, counts.own_positives, []
    if not (join and (path := pipeline.settings.join.own_label_time)):
        return []
    if 10 * own["untimed"] > own.total():
        found.append(
            f"{own['untimed']:,} of {own.total():,} positives have no time at --labels-time {path},"
            " and count from their windows' close. Check the name, since any other column is a"
            " feature. A time is ISO 8601 or an epoch time, and is not before its row's."
        )
    if 10 * own["late"] > own.total():
        found.append(
            f"{own['late']:,} of {own.total():,} positives became known after their --label-window,"
            " and do not count."
        )
    if join.state.watch[0].has_untimed_negatives:
        found.append(
            "Negatives have no time at --labels-time, so every label counts from its window's"
            " close. If only positives are reported, give --missing-label negative."
        )
    return found


def report_cautions(report: dict[str, Any]) -> list[str]:
    models, join = report["models"], report["join"]
    found = [
        f"{model['name']} had already read about {model['seen_before']:,} of these events."
        " Its scores on them are training scores, and look better than it is."
        for model in models
        if model["seen_before"]
    ]
    found += [
        f"{model['name']} learned from a topic, so it cannot tell whether it has read these events."
        " If it has, its scores look better than it is."
        for model in models
        if model["seen_before"] is None
    ]
    found += [
        f"--slice {field} matched no field."
        for field, slices in models[0].get("slices", {}).items()
        if [each["value"] for each in slices] == [ABSENT]
    ]
    found += [
        f"No event had a label for the output {name!r}."
        for name, output in models[0].get("outputs", {}).items()
        if not output["labels"]
    ]
    found += [
        f"{model['name']} was scored as if the input held {model['negative_sample_rate']:g} of the"
        " negatives. If it holds them all, give --negative-sample-rate 1."
        for model in models
        if model["frozen"] and model["negative_sample_rate"] < 1
    ]
    if len({model["labels"] for model in models}) > 1:
        found.append("The candidates were not scored on exactly the same labels.")
    if count := report["numbers_read_from_text"]:
        found.append(
            f"{count:,} values of numeric fields came as strings, and were read as numbers."
        )
    if join["evicted"]:
        found.append(
            f"{join['evicted']:,} events were evicted, so the model and its scores rest on a"
            " weighted sample. To learn them all, raise --max-pending."
        )
    if join["unwatched"]:
        found.append(UNWATCHED.format(join["unwatched"]))
    if join["only_positives"]:
        found.append(
            f"{join['only_positives']:,} events were not learned, since too few negatives came with"
            " them: see --missing-label."
        )
    if 10 * (blind := models[0]["blind_guesses"]) > max(models[0]["learned"], 100):
        is_all = blind >= models[0]["learned"]
        found.append(
            f"{blind:,} events were scored before any had been learned to the end, and are"
            f" {'all that was scored' if is_all else 'left out of the scores'}."
            " Live, --prior gives a new model a better guess than 0.5."
        )
    return found


def why_nothing_was_learned(counts: Counts, pipeline: Pipeline) -> str:
    settings = pipeline.settings
    if not counts.events:
        return "the input holds no events"
    if counts.passed_over == counts.events:
        return "no record meets --where or --labels-where; a value must match in letter case too"
    causes = [
        f"{count:,} of {counts.events:,} records were rejected as {reason}, the first at"
        f" {counts.first_rejections[reason].record.place}:"
        f" {counts.first_rejections[reason].message}"
        for reason, count in counts.rejected.most_common(2)
    ]
    if counts.passed_over:
        causes.append(f"--where or --labels-where passed over {counts.passed_over:,} records")
    if count := counts.join[JoinOutcome.UNWATCHED]:
        causes.append(f"labels may be missing for all {count:,} events whose windows closed")
    elif (
        pipeline.join
        and settings.join.labels_topic
        and not pipeline.join.state.watch[0].last_label_ms
    ):
        causes.append(f"no label came on --labels-topic {settings.join.labels_topic}")
    elif counts.join[JoinOutcome.JOINED] or (
        settings.join.missing_label == "negative" and counts.predictions
    ):
        causes.append("no event's --label-window closed before the input ended")
    elif counts.join[JoinOutcome.UNMATCHED]:
        causes.append("no label has the id of an event within --label-window of it")
    elif counts.saw_label:
        causes.append("every labelled event has a weight of 0")
    elif counts.first_accepted:
        fields = paths_in(pipeline.parser.document(counts.first_accepted))
        more = ", ..." if len(fields) > _FIELDS_SHOWN else ""
        causes.append(
            f"no accepted event has a label at {', '.join(map(repr, settings.events.label))}."
            f" The first has the fields {', '.join(map(quote, fields[:_FIELDS_SHOWN]))}{more};"
            " name the label with --label"
        )
    return "; ".join(causes)

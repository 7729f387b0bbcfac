"""`feed`, `inspect`, `export`, `change`, `promote`, `forget`, `rollback`, `reset` and `skip`"""

import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stream_logreg.admin import change as changing
from stream_logreg.admin import forget as forgetting
from stream_logreg.admin import interventions
from stream_logreg.admin.feed import feed as feed
from stream_logreg.admin.inheritance import Inheritance
from stream_logreg.admin.inspect import inspect_model, read_model
from stream_logreg.changes import alone
from stream_logreg.cli import terminal
from stream_logreg.config.loading import Config
from stream_logreg.config.process import (
    ChoiceSettings,
    ForgetSettings,
    RollbackSettings,
    SkipSettings,
)
from stream_logreg.errors import SettingError
from stream_logreg.events.fields import quote
from stream_logreg.kafka.places import show_moment
from stream_logreg.kafka.protocol import Partition
from stream_logreg.log.inputs import offsets_in
from stream_logreg.log.past import state_at_text
from stream_logreg.log.reader import StateLog
from stream_logreg.printable import shell_word
from stream_logreg.replay.tables import ReportTable, entities_note, weights_table
from stream_logreg.store import files
from stream_logreg.store.export import export_weights

logger = logging.getLogger(__name__)


def inspect(file: str | None, config: Config) -> None:
    report, settings = inspect_model(file, config)
    if config.process.json:
        terminal.print_json(report)
        return
    terminal.say(
        f"step {report['step']:,}, {report['features']:,} features,"
        f" {report['pending']:,} events waiting, fingerprint {report['fingerprint']}",
        f"settings: {settings.describe()}",
        *([entities_note(report["entities"])] if report["entities"] else []),
        *([f"published: {report['model']}"] if report["changes"] or report["challengers"] else []),
        *(f"the challenger {name} overflowed, and was dropped" for name in report["overflowed"]),
        *(f"next offsets in {topic}: {offsets}" for topic, offsets in report["offsets"].items()),
    )
    if "history" in report:
        terminal.say(f"commit {report['commit']}, of {report['time']}")
    rows = [list(snapshot.values()) for snapshot in report.get("history", [])]
    changes = [list(change.values()) for change in report["changes"]]
    history = [
        ReportTable("Retained snapshots", ["time", "step", "commit"], rows),
        ReportTable("Changes", ["time", "step", "kind", "what"], changes),
        _challengers_table(report["challengers"]),
    ]
    if event := report.get("event"):
        terminal.print_tables(*history, weights_table(event["terms"], "Terms of the logit"))
        if event["unknown"]:
            terminal.say(f"not known to the model: {', '.join(event['unknown'])}")
        terminal.say(*(f"logit of {name}: {logit:.6g}" for name, logit in event["logits"].items()))
    else:
        of_entities = report["entities"]["weights"] if report["entities"] else []
        terminal.print_tables(
            *history,
            weights_table(report["weights"]),
            weights_table(of_entities, "Strongest weights on the entities' history"),
        )


def _challengers_table(challengers: list[dict[str, Any]]) -> ReportTable:
    keys, rows = ["name", "since", "labels", "measure", "value", "published_value"], []
    for each in challengers:
        difference, text = each["difference"], "no labels yet"
        if difference and difference["low"] is None:
            text = f"{difference['mean']:+.3g}, from too few labels to tell"
        elif difference:
            word = "better" if difference["mean"] < 0 else "worse"
            text = "{mean:+.3g} ({low:+.3g} to {high:+.3g}), ".format_map(difference)
            text += word if difference["significant"] else "not clear"
        rows.append([*(each[key] for key in keys), text, each["settings"]])
    headers = [*keys[:-1], "published", "difference (95%)", "settings"]
    return ReportTable("Challengers, since each joined", headers, rows)


def change(_file: None, config: Config) -> None:
    request = changing.Request.of(config)
    with StateLog.open(config) as log:
        _say_done(log, changing.change(log, request))


def promote(name: str | None, config: Config) -> None:
    if not name:
        raise SettingError("give the name of a challenger; `inspect` lists them")
    with StateLog.open(config) as log:
        _say_done(log, changing.promote(log, name))


def forget(target: str | None, config: Config) -> None:
    options, (field, _, value) = config(ForgetSettings), (target or "").partition("=")
    if not (field and value.strip()):
        raise SettingError("give FIELD=VALUE, as in card=c-17")
    with StateLog.open(config) as log:
        terminal.say("This cannot be undone: `rollback` and `--at` will reach no earlier state.")
        sys.stdout.flush()
        _, counts, remaining = forgetting.forget(log, field, value, options.trim_anyway)
    removed = ", ".join(f"{kind} ({count:,})" for kind, count in counts.items() if count)
    terminal.say(
        f"Removed from {log.address.name}: {removed or 'only its earlier states'}."
        f" The log of {log.address.state.topic} now begins here.",
        *(
            f"The field {quote(each)} still has it, or has it inside a value or in its name. To"
            f" remove that too, forget {shell_word(f'{each}=*VALUE*')}, or first --ignore it."
            for each in remaining[:10]
        ),
        "It may remain in the broker's segment files until they are deleted; in the input,"
        " predictions, outcomes and dead-letter topics; in saved files and exports; in what"
        " Prometheus has scraped of --slice; and in any other shard. An event that has it and is"
        " read from now on brings it back.",
    )


def _say_done(log: StateLog, done: interventions.Done) -> None:
    if not (done.inheritance and done.before):
        terminal.say("Nothing had to change.")
        return
    pipeline = done.inheritance.pipeline
    terminal.say(
        f"Changed {log.address.name}, at step {pipeline.step_count:,}.",
        *_losses(done.inheritance),
        f"The published model has {len(pipeline.model.vocabulary):,} features, and"
        f" {pipeline.pending:,} events wait for labels.",
        f"settings: {pipeline.settings.describe()}",
        f"To undo this: {log.address.command('rollback')} --to commit:{done.before.number}",
    )


def export(file: str | None, config: Config) -> None:
    snapshot, _ = read_model(file, config)
    chosen = alone(snapshot.pipeline, config(ChoiceSettings).name or snapshot.pipeline.name)
    terminal.print_json(exported := export_weights(chosen))
    if fields := exported.get("without_history_of"):
        logger.warning(
            "an export holds no history of %s. It scores as the model does without that, which is"
            " calibrated but less sharp; `serve` has the history",
            ", ".join(fields),
        )


def rollback(file: str | None, config: Config) -> None:
    options, origin = config(RollbackSettings), file or config.process.load
    if bool(origin) == bool(options.to):
        raise SettingError("give either --to TIME|STEP, or a model file to make live")
    with StateLog.open(config) as log:
        if origin:
            model = files.load(Path(origin))
        else:
            past = state_at_text(log, "--to", options.to or "")
            model = past.snapshot
            origin = f"commit {past.head.number}, of {show_moment(past.head.time_ms)}"
        replaced, _, inheritance = interventions.rollback(log, model, options.rewind)
    assert replaced
    terminal.say(
        f"{log.address.name} was at step {replaced.step:,}, and is now at step"
        f" {model.pipeline.step_count:,}, from {origin}.",
        "It reads its input again from there."
        if options.rewind
        else "It carries on from its present offsets.",
        *_losses(inheritance),
        f"To undo this: {log.address.command('rollback')} --to commit:{replaced.number}"
        + " --rewind" * options.rewind,
    )


def reset(_file: None, config: Config) -> None:
    model = files.first_model(config)
    with StateLog.open(config, sharded=True) as log:
        existed, inputs, inheritance = interventions.reset(log, config.process.topic, model)
    terminal.say(
        f"{'Replaced' if existed else 'Created'} the live model {log.address.name}, from"
        f" {config.process.load or 'nothing'}. It is at step {model.pipeline.step_count:,}."
    )
    read = offsets_in(model.provenance.topics)
    for partition, offset in offsets_in(inputs).items():
        gap = offset - read.get(partition, offset)
        lost = f", {gap:,} past where the file stopped: those are not learned" if gap > 0 else ""
        terminal.say(f"{partition}: reading resumes at offset {offset}{lost}")
    terminal.say(*_losses(inheritance))
    if existed:
        terminal.say("An instance with other settings will stop, and name them.")


def _losses(inheritance: Inheritance | None) -> Iterator[str]:
    """What changed, and what was lost by it."""
    if inheritance and (text := inheritance.pipeline.changes[-1].text):
        yield f"{text}."
    if inheritance and (count := inheritance.lost_events):
        yield f"{count:,} waiting events are dropped: the new model has no join, or other labels."
    if inheritance and (count := inheritance.forgotten_labels):
        yield f"{count:,} labels that came since are forgotten."
    yield from inheritance.notes if inheritance else ()


def skip(_file: None, config: Config) -> None:
    past = {}
    for text in config(SkipSettings).past:
        if not (place := re.fullmatch(r"(.+):(\d+):(\d+)", text)):
            raise SettingError(f"--past {text}: give TOPIC:PARTITION:OFFSET, as in events:0:1742")
        past[Partition(place[1], int(place[2]))] = int(place[3])
    with StateLog.open(config) as log:
        moves, notes = interventions.skip(log, past)
    for partition, (before, after) in moves.items():
        terminal.say(f"{partition}: from offset {before} to {after}")
    if not moves:
        terminal.say("no offset had to move")
    terminal.say(*notes)

"""`replay` and `replay --audit`"""

import logging
from dataclasses import asdict

from stream_logreg.admin.audit import audit
from stream_logreg.cli import terminal
from stream_logreg.config.loading import Config
from stream_logreg.config.process import ReplaySettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.kafka.places import parse_moment_ms
from stream_logreg.log.reader import StateLog
from stream_logreg.replay import tables
from stream_logreg.replay.run import run_replay

log = logging.getLogger(__name__)


def replay(file: str | None, config: Config) -> None:
    if config(ReplaySettings).audit:
        _audit(file, config)
        return
    with terminal.progress_bar("replay") as progress:
        report, failure = run_replay(file, config, progress)
    for caution in report["cautions"]:
        log.warning("%s", caution)
    if config.process.json:
        terminal.print_json(report)
    elif report["ranking"]:
        terminal.say(tables.counts(report), report["verdict"])
        terminal.print_tables(
            tables.ranking_table(report),
            *tables.threshold_tables(report),
            *tables.output_tables(report),
            *tables.slice_tables(report),
            *tables.input_tables(report),
        )
        terminal.say(*tables.notes(report))
    if failure:
        raise failure


def _audit(file: str | None, config: Config) -> None:
    since = config(ReplaySettings).from_
    if file or config(ReplaySettings) != ReplaySettings(audit=True, from_=since):
        raise SettingError("--audit takes a live model (--brokers, --name), and --from or --json")
    with StateLog.open(config) as state_log, terminal.progress_bar("audit") as progress:
        now_ms = state_log.clock.wall_ms()
        since_ms = parse_moment_ms("--from", since, now_ms, "leave it out") if since else 0
        result = audit(state_log, since_ms, progress)
    if not (result.records or result.fault or result.begins_with_forget):
        raise FatalError(
            f"there is nothing to audit: no events were logged after commit {result.from_commit},"
            " and what came before is too old, or was logged as weights by an earlier release"
        )

    if config.process.json:
        terminal.print_json({"passed": result.fault is None, **asdict(result)})
    elif result.fault is None:
        terminal.say(
            f"Passed. {result.records:,} records were learned again,"
            f" from step {result.from_step:,} (commit {result.from_commit})"
            f" to step {result.to_step:,} (commit {result.to_commit}).",
            f"Both models have the fingerprint {result.fingerprint}.",
        )
        if result.begins_with_forget:
            terminal.say("The log begins with a `forget`, whose state was taken on trust.")
        for number in result.replacements:
            terminal.say(f"Commit {number} replaced the model, and was taken on trust.")
    if result.fault:
        raise FatalError(f"the audit fails at commit {result.to_commit}: {result.fault}")

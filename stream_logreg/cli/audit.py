"""`stream-logreg replay --audit`"""

from dataclasses import asdict

from stream_logreg.admin.audit import audit
from stream_logreg.cli import common, terminal
from stream_logreg.config.loading import Config
from stream_logreg.config.process import ReplaySettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.kafka.places import parse_moment_ms


def main(file: str | None, config: Config) -> None:
    options = config(ReplaySettings)
    if file or options != ReplaySettings(audit=True, from_=options.from_):
        raise SettingError("--audit takes a live model (--brokers, --name), and --from or --json")
    with common.linked(config) as link, terminal.progress_bar("audit") as progress:
        since = options.from_
        since_ms = (
            parse_moment_ms("--from", since, link.clock.wall_ms(), "leave it out") if since else 0
        )
        result = audit(link, common.address(config), since_ms, common.decoder(config), progress)
    if not result.records and not result.fault:
        raise FatalError(
            f"there is nothing to audit: no record was read after commit {result.from_commit},"
            " the oldest snapshot that is recent enough and whose input the topic still holds"
        )

    if config.process.json:
        terminal.print_json({"passed": result.fault is None, **asdict(result)})
    elif result.fault is None:
        terminal.say(
            f"Passed. {result.records:,} records were learned again,"
            f" from step {result.from_step:,} (commit {result.from_commit})"
            f" to step {result.to_step:,} (commit {result.to_commit}).",
            f"Both models have the fingerprint {result.fingerprint}.",
            *(
                f"Commit {each} replaced the model, and was taken on trust."
                for each in result.replacements
            ),
        )
    if result.fault:
        raise FatalError(f"the audit fails at commit {result.to_commit}: {result.fault}")

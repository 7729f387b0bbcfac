"""`stream-logreg reset`"""

from stream_logreg.admin.interventions import reset
from stream_logreg.cli import common, terminal
from stream_logreg.config.loading import Config
from stream_logreg.log.inputs import offsets_in


def main(_file: None, config: Config) -> None:
    address, model = common.sharded_address(config), common.first_model(config)
    with common.linked(config) as link:
        existed, inputs = reset(link, address, config.process.topic, model)
    origin = config.process.load or "nothing"
    terminal.say(
        f"{'Replaced' if existed else 'Created'} the live model {address.name}, from {origin}."
        f" It is at step {model.pipeline.model.step:,}."
    )
    read = offsets_in(model.provenance.topics)
    for partition, offset in offsets_in(inputs).items():
        gap = offset - read.get(partition, offset)
        lost = f", {gap:,} past where the file stopped: those are not learned" if gap > 0 else ""
        terminal.say(f"{partition}: reading resumes at offset {offset}{lost}")
    if existed:
        terminal.say("An instance with other settings will stop, and name them.")

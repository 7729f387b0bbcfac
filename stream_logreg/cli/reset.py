"""`stream-logreg reset`"""

from stream_logreg.cli import common, terminal
from stream_logreg.cli.groups import LoadSettings, TopicSettings
from stream_logreg.live.inputs import offsets_in
from stream_logreg.live.interventions import reset
from stream_logreg.options import Given


def main(_file: None, given: Given) -> None:
    address, model = common.sharded_address(given), common.first_model(given)
    with common.linked(given) as link:
        existed, inputs = reset(link, address, given(TopicSettings).topic, model)
    origin = given(LoadSettings).load or "nothing"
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

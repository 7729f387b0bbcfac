"""`stream-logreg reset`"""

from stream_logreg.cli import common, terminal
from stream_logreg.cli.groups import TopicSettings
from stream_logreg.live.interventions import reset
from stream_logreg.options import Given


def main(_file: None, given: Given) -> None:
    address, model = common.sharded_address(given), common.first_model(given)
    with common.linked(given) as link:
        reset(link, address, given(TopicSettings).topic, model)
    terminal.say(
        f"{address.name} is now at step {model.pipeline.model.step:,}."
        " An instance with other settings will stop, and name them."
    )

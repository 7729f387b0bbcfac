"""`stream-logreg skip`"""

import re

from stream_logreg.admin.interventions import skip
from stream_logreg.cli import common, terminal
from stream_logreg.config.loading import Config
from stream_logreg.config.process import SkipSettings
from stream_logreg.errors import SettingError
from stream_logreg.kafka.protocol import Partition


def main(_file: None, config: Config) -> None:
    past = {}
    for text in config(SkipSettings).past:
        if not (place := re.fullmatch(r"(.+):(\d+):(\d+)", text)):
            raise SettingError(f"--past {text}: give TOPIC:PARTITION:OFFSET, as in events:0:1742")
        past[Partition(place[1], int(place[2]))] = int(place[3])
    with common.linked(config) as link:
        moves = skip(link, common.address(config), past)
    for partition, (before, after) in moves.items():
        terminal.say(f"{partition}: from offset {before} to {after}")
    if not moves:
        terminal.say("no offset had to move")

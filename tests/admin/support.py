"""Changes as keywords, made with no log."""

from stream_logreg import changes
from stream_logreg.admin.change import Request, with_challengers
from stream_logreg.cli.arguments import COMMANDS
from stream_logreg.config.loading import Config


def request(**given):
    return Request.of(Config(*COMMANDS["change"].settings, keywords=given))


def changed(pipeline, **given):
    return changes.with_settings(pipeline, request(**given).settings).pipeline


def challenged(pipeline, *candidates):
    return with_challengers(pipeline, request(candidate=candidates).challengers, 0).pipeline

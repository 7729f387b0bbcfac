"""`forget`: one commit that lacks a value, and a log that begins with that commit."""

from stream_logreg.admin.inheritance import Inheritance
from stream_logreg.admin.interventions import Order, intervene
from stream_logreg.errors import SettingError
from stream_logreg.events.fields import quote
from stream_logreg.forgetting import Forgotten, without_value
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica


def forget(log: StateLog, field: str, value: str, trim_anyway: bool = False) -> Forgotten:
    """Raises `SettingError` if the model lacks the value, so that a slip neither passes for an
    erasure nor costs every earlier state."""
    tries: list[Forgotten] = []

    def decide(replica: Replica | None) -> Order:
        if replica is None:
            raise log.no_model()
        tries[:] = [found := without_value(replica.pipeline, field, value)]
        if not (found.counts.total() or trim_anyway):
            elsewhere = ", ".join(map(quote, found.remaining[:10]))
            raise SettingError(
                f"the model holds no such value of {quote(field)}, so nothing was changed."
                + f" It has it in, or inside a value of: {elsewhere}." * bool(elsewhere)
                + " If the spelling is right, the state log may still hold it, as after an eviction"
                " or an interrupted `forget`: add --trim-anyway"
            )
        return Order(replica.head.inputs, lambda: Inheritance(found.pipeline), "forget")

    intervene(log, decide, erases=True)
    return tries[0]

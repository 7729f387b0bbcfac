"""`forget`: one commit that lacks a value, and a log that begins with that commit."""

from stream_logreg.admin.inheritance import Inheritance
from stream_logreg.admin.interventions import Order, intervene
from stream_logreg.forgetting import Forgotten, without_value
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica


def forget(log: StateLog, field: str, value: str) -> Forgotten:
    """Even if the present state lacks the value, the log is trimmed, since earlier ones may not."""
    tries: list[Forgotten] = []

    def decide(replica: Replica | None) -> Order:
        if replica is None:
            raise log.no_model()
        tries[:] = [found := without_value(replica.pipeline, field, value)]
        return Order(replica.head.inputs, lambda: Inheritance(found.pipeline), "forget")

    intervene(log, decide, erases=True)
    return tries[0]

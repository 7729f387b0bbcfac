"""What each output adds to the step and the making of its messages, with no broker."""

import gc
import statistics
import time

from benchmarks.rig import header, row
from benchmarks.workloads import WORKLOADS
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.records import Record, Records
from stream_logreg.log.address import Address
from stream_logreg.outputs import PredictionMaker
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.messages import messages_of

EVENTS, BATCH = 120_000, 2000
# Carried paths, reasons, and the outcomes' topic
CASES = {
    "all off": ((), 0, None),
    "--carry": (("id",), 0, None),
    "--reasons 3": ((), 3, None),
    "--reasons 100": ((), 100, None),
    "--outcomes-topic": ((), 0, "outcomes"),
}


def cost_s(case: str, pipeline: Pipeline, records: Records) -> float:
    carry, reasons, topic = CASES[case]
    maker, address = PredictionMaker(0.5, carry), Address("events", outcomes_topic=topic)
    started_s = time.process_time()
    messages_of(pipeline.step(records, reasons=reasons, fields=carry), maker, address, 1)
    return time.process_time() - started_s


def main() -> None:
    gc.set_threshold(100_000)  # as the command does
    header("Microseconds of CPU for an event, at the median", "Workload", *CASES)
    for name, workload in WORKLOADS.items():
        records = Records.of(
            [Record("events", 0, at, 0, *each) for at, each in enumerate(workload(EVENTS))]
        )
        pipelines = {case: Pipeline(ModelSettings()) for case in CASES}
        costs: dict[str, list[float]] = {case: [] for case in CASES}
        for turn, first in enumerate(range(0, EVENTS, BATCH)):
            # The first to read a batch brings it into the cache, so each is first in turn.
            for case in (2 * list(CASES))[turn % len(CASES) :][: len(CASES)]:
                costs[case].append(cost_s(case, pipelines[case], records[first : first + BATCH]))
        medians = (f"{statistics.median(each) / BATCH * 1e6:.1f}" for each in costs.values())
        row(name, *medians)


if __name__ == "__main__":
    main()

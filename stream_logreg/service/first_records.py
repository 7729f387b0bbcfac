"""A new live model's settings, judged on the records that its topics hold already."""

from contextlib import closing

from stream_logreg.admin.shards import positions_after
from stream_logreg.events.setup import Setup, gathered
from stream_logreg.kafka.protocol import Offsets, Topic
from stream_logreg.kafka.stream import TopicStream
from stream_logreg.log.first_start import first_offsets
from stream_logreg.log.inputs import own_partitions
from stream_logreg.log.reader import StateLog
from stream_logreg.service.job import Job


def starting_offsets(job: Job, log: StateLog, inputs: dict[str, Topic]) -> Offsets:
    after = job.run.start_after
    read = positions_after(log, after, inputs) if after else job.provenance.topics
    partitions = own_partitions(inputs, job.address.shard)
    return first_offsets(log.cluster, partitions, inputs, job.run.start, read)


def judge_backlog(job: Job, log: StateLog, inputs: dict[str, Topic]) -> None:
    """Raises `SetupError`, and writes nothing. Each topic is read alone, because the first
    labels may be a whole window behind the first events."""
    setup, offsets = Setup(job.settings, job.keep_going), starting_offsets(job, log, inputs)
    for topic in inputs:
        starts = {each: offset for each, offset in offsets.items() if each.topic == topic}
        ends = log.cluster.end_offsets(starts)
        stream = TopicStream(log.cluster, log.clock, job.settings, starts, ends, job.decode)
        with closing(stream):
            setup.judge(next(gathered(stream.batches(), waits=True)))

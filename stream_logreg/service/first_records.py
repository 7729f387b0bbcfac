"""A new live model's settings, judged on the records that its topics hold already."""

import logging
from contextlib import closing
from dataclasses import replace

from stream_logreg.admin.shards import positions_after
from stream_logreg.events.date_survey import DateSurvey, describe_formats
from stream_logreg.events.setup import Setup, gathered
from stream_logreg.kafka.protocol import Offsets, Topic
from stream_logreg.kafka.stream import TopicStream
from stream_logreg.log.first_start import first_offsets
from stream_logreg.log.inputs import own_partitions
from stream_logreg.log.reader import StateLog
from stream_logreg.service.job import Job
from stream_logreg.store.format import Snapshot

logger = logging.getLogger(__name__)


def starting_offsets(job: Job, log: StateLog, inputs: dict[str, Topic]) -> Offsets:
    after = job.run.start_after
    read = positions_after(log, after, inputs) if after else job.provenance.topics
    partitions = own_partitions(inputs, job.address.shard)
    return first_offsets(log.cluster, partitions, inputs, job.run.start, read)


def judge_backlog(job: Job, log: StateLog, inputs: dict[str, Topic]) -> Job:
    """Returns the job with the time formats that the records show. Raises `SetupError`, and writes
    nothing. Each topic is read alone, because the first labels may be a whole window behind the
    first events."""
    offsets, survey, firsts = starting_offsets(job, log, inputs), DateSurvey(job.settings), []
    for topic in inputs:
        starts = {each: offset for each, offset in offsets.items() if each.topic == topic}
        ends = log.cluster.end_offsets(starts)
        stream = TopicStream(log.cluster, log.clock, job.settings, starts, ends, job.decode)
        with closing(stream):
            firsts.append(next(gathered(stream.batches(), waits=True)))
        survey.add(firsts[-1])
    if survey.formats:
        logger.info("%s", describe_formats(survey.formats))
        job = _with_time_formats(job, survey.formats)
    setup = Setup(job.settings, job.keep_going)
    for records in firsts:
        setup.judge(records)
    return job


def _with_time_formats(job: Job, formats: tuple[str, ...]) -> Job:
    def first_model() -> Snapshot:
        (first := job.first_model()).pipeline.add_time_formats(formats)
        return first

    return replace(job, settings=job.settings.with_time_formats(formats), first_model=first_model)

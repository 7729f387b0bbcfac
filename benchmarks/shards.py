"""What dividing a stream among shards costs in log loss: `python -m benchmarks.shards FILE`."""

import sys

import numpy as np
from kafka.partitioner import murmur2

from benchmarks.rig import header, row
from stream_logreg.config.model import ModelSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.events.document import read_document
from stream_logreg.events.records import Records
from stream_logreg.files.source import open_file
from stream_logreg.metrics.scores import Scores
from stream_logreg.pipeline import Pipeline


def main(file: str) -> None:
    settings = ModelSettings()
    source = open_file(file, settings, FileSettings())
    records = Records.concatenate(list(source.batches()))
    # Kafka's own choice of partition for a record that is keyed by its id.
    hashes = [murmur2(str(read_document(each)["id"]).encode()) & 0x7FFFFFFF for each in records]
    header("Shards", "Shards", "Log loss", "Against one learner")
    losses = []
    for count in (1, 2, 4, 8, 16):
        scores = Scores(settings.learning, 1)
        for shard in range(count):
            own = records.take(np.array(hashes) % count == shard)
            result = Pipeline(settings).step(own)
            scores.add(result.batch.labels, result.batch.weights, result.published.forecasts)
        losses.append(scores.summary().loss or 0.0)
        row(count, f"{losses[-1]:.4f}", f"{losses[-1] / losses[0] - 1:+.1%}")


if __name__ == "__main__":
    main(sys.argv[1])

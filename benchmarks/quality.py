"""The default model's log loss beside river's and Vowpal Wabbit's, as Markdown tables.

    python -m benchmarks.quality [FOLDER]

Our figures come from the whole pipeline, from JSON bytes on, with no setting given.
"""

import argparse
import json
import statistics
from pathlib import Path

from benchmarks import quality_streams
from benchmarks.quality_peers import run_river, run_vowpal_wabbit
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.records import Record
from stream_logreg.metrics.scores import Scores, Summary
from stream_logreg.pipeline import Pipeline

HEADER = """\
| Stream | Events | Positive | Ours | river | river, tuned | VW | VW, tuned | Ours ÷ best tuned |
|---|--:|--:|--:|--:|--:|--:|--:|--:|"""


def run_ours(events: list[dict]) -> Summary:
    pipeline = Pipeline(ModelSettings())
    result = pipeline.step(
        [Record("", 0, at, None, None, json.dumps(one).encode()) for at, one in enumerate(events)]
    )
    if result.rejections:
        raise SystemExit(
            f"an event was rejected, so losses cannot be compared: {result.rejections[0]}"
        )
    scores = Scores(pipeline.settings.learning, outputs=1)
    scores.add(result.batch.labels, result.batch.weights, result.published.forecasts)
    return scores.summary()


def print_table(title: str, streams: quality_streams.Streams) -> None:
    print(f"### {title}\n\n{HEADER}")
    to_tuned, to_default = [], []
    for name, events in streams:
        ours, river, wabbit = run_ours(events), run_river(events), run_vowpal_wabbit(events)
        to_tuned.append(ours.loss / min(river.tuned, wabbit.tuned))
        to_default.append(ours.loss / min(river.default, wabbit.default))
        losses = " | ".join(f"{loss:#.4g}" for loss in (ours.loss, *river, *wabbit))
        size = f"{len(events):,} | {ours.positive_rate:.1%}"
        print(f"| {name} | {size} | {losses} | {to_tuned[-1]:.3f} |", flush=True)
    print()
    for peer, ratios in (("tuned", to_tuned), ("default", to_default)):
        mean, worst = statistics.geometric_mean(ratios), max(ratios)
        print(f"- Against the better {peer} peer: geometric mean {mean:.3f}, worst {worst:.3f}.")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, help="more streams, as *.jsonl.gz")
    folder = parser.parse_args().folder
    if folder:
        if not next(quality_streams.in_folder(folder), None):
            parser.error(f"{folder} holds no *.jsonl.gz of labelled events")
        print_table("Public streams", quality_streams.in_folder(folder))
    print_table("Held-out streams", quality_streams.bundled())
    print_table("Synthetic streams", quality_streams.generated())


if __name__ == "__main__":
    main()
